#pragma once

#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "junco/dtype.h"
#include "junco/export.h"
#include "junco/shape.h"

namespace junco {

/// real = scale * (stored - zero_point), with one pair for the tensor or one for each index along `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;

  bool empty() const { return scales.empty(); }
  bool per_axis() const { return scales.size() > 1; }
  float scale(size_t index = 0) const { return empty() ? 1.0f : scales[per_axis() ? index : 0]; }
  int32_t zero_point(size_t index = 0) const { return empty() ? 0 : zero_points[per_axis() ? index : 0]; }

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

/// How a file stores a sparse constant. Junco makes it dense when it loads the file.
struct Sparsity {
  /// An axis is either dense, with a size, or compressed, with segments of indices.
  struct Axis {
    bool is_dense = true;
    int32_t dense_size = 0;
    std::vector<int32_t> segments = {};
    std::vector<int32_t> indices = {};
  };

  std::vector<int32_t> traversal_order;
  std::vector<int32_t> block_map;
  std::vector<Axis> axes;  ///< In traversal order.
};

/// A tensor's metadata: everything but its elements.
struct TensorInfo {
  std::string name;
  int index = -1;  ///< Its position in the model file's list of tensors.
  DType dtype = DType::float32;
  Shape shape;
  Shape shape_signature;  ///< The shape, with -1 where the file says that an axis may be resized.
  Quantization quantization;
  std::shared_ptr<const Sparsity> sparsity = {};  ///< Null for a dense tensor.

  size_t byte_size() const { return static_cast<size_t>(shape.elements()) * size_of(dtype); }
};

/// A handle to dense, row-major elements. Copies share the elements and keep them alive, so a handle taken from an
/// engine is safe to touch even after the engine has been resized or closed.
///
/// The elements of a string tensor are `std::string`s.
class JUNCO_API Tensor {
 public:
  /// A tensor of zeros, or of empty strings.
  Tensor(DType dtype, const Shape& shape);
  explicit Tensor(TensorInfo info);

  /// A view of `info.byte_size()` bytes at `data`, or of an array of `std::string`.
  Tensor(TensorInfo info, std::shared_ptr<std::byte> data);

  /// A tensor that holds a copy of `values`.
  template <std::ranges::contiguous_range Range>
  static Tensor from(const Range& values, const Shape& shape) {
    Tensor tensor(dtype_of<std::ranges::range_value_t<Range>>(), shape);
    tensor.copy_from(values);
    return tensor;
  }

  const TensorInfo& info() const { return *info_; }
  const std::string& name() const { return info_->name; }
  DType dtype() const { return info_->dtype; }
  const Shape& shape() const { return info_->shape; }
  const Quantization& quantization() const { return info_->quantization; }

  /// Empty for a string tensor.
  std::span<std::byte> bytes() const { return {data_.get(), dtype() == DType::string ? 0 : info_->byte_size()}; }

  /// The elements, without a copy. Throws unless `T` is the tensor's type.
  template <typename T>
  std::span<T> as() const {
    check_type(dtype_of<T>());
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(shape().elements())};
  }

  /// Copies elements in. Throws, and changes nothing, unless their type and number are the tensor's.
  template <std::ranges::contiguous_range Range>
  void copy_from(const Range& values) const {
    copy_from(dtype_of<std::ranges::range_value_t<Range>>(), std::ranges::data(values), std::ranges::size(values));
  }
  void copy_from(DType dtype, const void* values, size_t count) const;

  /// Copies another tensor in. Throws, and changes nothing, unless its type and shape are this tensor's.
  void copy_from(const Tensor& source) const;

  /// Throws unless a tensor of this type and shape could be copied in.
  void check_accepts(DType dtype, const Shape& shape) const;

  /// The same elements under another description, which must have this tensor's type and shape.
  Tensor with_info(TensorInfo info) const;

  /// A tensor with its own copy of the elements.
  Tensor clone() const;

 private:
  void check_type(DType dtype) const;
  std::string label() const;

  std::shared_ptr<const TensorInfo> info_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace junco
