#pragma once

#include <memory>
#include <vector>

#include "backends/delegate/abi.h"
#include "graph/graph.h"
#include "junco/model.h"

namespace junco::delegate {

/// A context's tensors: a graph's values, by their ids, and then those that the delegate adds. As in TensorFlow Lite,
/// only constants have elements until a kernel is prepared; some delegates tell them by that.
class Tensors {
 public:
  /// `declared` are the file's tensors, and must outlive this.
  Tensors(TfLiteContext& context, const Graph& graph, const std::vector<TensorInfo>& declared);
  Tensors(const Tensors&) = delete;
  Tensors& operator=(const Tensors&) = delete;
  ~Tensors();

  /// These two throw if there is no such tensor.
  TfLiteTensor& operator[](int index);
  int index_of(const TfLiteTensor* tensor) const;

  std::span<TfLiteTensor> all() { return tensors_; }

  /// Returns the index of the first.
  int add(int count);

  /// Gives a constant its elements, which are copied unless they lie well inside `file`.
  void set_constant(int index, const std::shared_ptr<const std::byte>& elements, std::span<const std::byte> file);
  void release_constant(int index);

  Shape shape_of(int index);

  /// Changes the shape, and makes room for it.
  void resize(int index, const Shape& shape);

  /// Makes room for a tensor that has none. Its elements then stay where they are unless it grows.
  void allocate(int index);

 private:
  struct Memory {
    std::shared_ptr<const std::byte> bytes;
    size_t size = 0;
  };

  TfLiteContext& context_;
  std::vector<TfLiteTensor> tensors_;
  std::vector<Memory> memories_;
};

/// Throws unless a tensor may have this shape.
Shape shape_from(const TfLiteIntArray* dims);

}  // namespace junco::delegate
