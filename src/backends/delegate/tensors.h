#pragma once

#include <memory>
#include <vector>

#include "backends/delegate/abi.h"
#include "graph/graph.h"
#include "junco/model.h"

namespace junco::delegate {

/// A context's tensors: the graph's values, by id, and then those that the delegate adds. As in TensorFlow Lite, only
/// constants have data before a kernel is prepared; some delegates recognise constants by that.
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

  /// Sets a constant's data. It is copied unless it is in `file`, with enough bytes after it for an over-read.
  void set_constant(int index, const std::shared_ptr<const std::byte>& elements, std::span<const std::byte> file);
  void release_constant(int index);

  /// Changes the shape, and allocates memory for it. A string tensor gets only the shape.
  void resize(int index, const Shape& shape);

  /// Gives a tensor that does not own its data a shape, and memory of the caller's or none.
  void lend(int index, const Shape& shape, std::byte* data);

  /// Allocates a tensor that has no memory. Its address then stays the same unless it grows.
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
