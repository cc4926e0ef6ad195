#pragma once

#include <map>
#include <optional>
#include <vector>

#include "litert/c_api/abi.h"
#include "litert/interpreter.h"

namespace junco::litert {

/// Gives the tensor a buffer of its own that starts with `kept` bytes from `source`, which may lie in the old one.
void replace_buffer(TfLiteTensor& tensor, size_t bytes, const void* source = nullptr, size_t kept = 0);

void write_strings(TfLiteTensor& tensor, std::span<const std::string> strings);

/// Throws unless the tensor holds `count` packed strings.
std::vector<std::string_view> read_strings(const TfLiteTensor& tensor, size_t count);

// The functions of the C API that others are built on.
TFLITE_C_API TfLiteIntArray* TfLiteIntArrayCopy(const TfLiteIntArray* array);
TFLITE_C_API int32_t TfLiteTensorNumDims(const TfLiteTensor* tensor);
TFLITE_C_API int32_t TfLiteTensorDim(const TfLiteTensor* tensor, int32_t axis);
TFLITE_C_API TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor* tensor, const void* data, size_t bytes);
TFLITE_C_API TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor* tensor, void* data, size_t bytes);

/// The `TfLiteTensor` that a program sees, kept in sync with an engine's tensor. Its address never changes.
///
/// `data` points into the engine's memory, except for a custom allocation and for strings, which are packed in a buffer
/// of their own. In those cases the elements are copied to the engine before a run, and back after it.
class TensorView {
 public:
  /// `info` must outlive the view.
  TensorView(const TensorInfo& info, TfLiteAllocationType allocation);
  TensorView(const TensorView&) = delete;
  TensorView& operator=(const TensorView&) = delete;
  ~TensorView();

  TfLiteTensor* get() { return &tensor_; }
  const Shape& shape() const { return shape_; }

  /// Gives the tensor a shape and, until the next `bind`, no memory.
  void reshape(const Shape& shape);
  void bind(const Tensor& tensor);

  void set_custom_allocation(const TfLiteCustomAllocation& allocation);
  void copy_to_engine() const;
  void copy_from_engine();

 private:
  void check_fits(size_t bytes) const;

  TfLiteTensor tensor_{};
  const TensorInfo& info_;
  Shape shape_;
  std::optional<Tensor> bound_;
  TfLiteCustomAllocation custom_{};
};

/// A subgraph with the `TfLiteTensor`s that the program has asked for. Inner tensors have a shape but no data.
class SubgraphView {
 public:
  explicit SubgraphView(Subgraph& source);

  TensorView& tensor(int index);
  void resize_input(int index, const int* sizes, int rank, bool strict);

  Subgraph& subgraph;
  std::vector<TensorView*> inputs;
  std::vector<TensorView*> outputs;

 private:
  void bind_all();

  std::map<int, TensorView> views_;
};

}  // namespace junco::litert
