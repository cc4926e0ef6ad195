#include "junco/tensor.h"

#include <cstring>

#include "base/buffer.h"
#include "base/fail.h"
#include "base/limits.h"
#include "base/resource_budget.h"

namespace junco {
namespace {

struct Strings {
  explicit Strings(size_t count) : reservation(count * sizeof(std::string)) {
    // Numeric tensors start as untouched pages, but every string has to be constructed.
    ResourceBudget::spend(static_cast<double>(count * sizeof(std::string)));
    elements.resize(count);
  }

  ResourceBudget::Reservation reservation;
  std::vector<std::string> elements;
};

}  // namespace

Tensor::Tensor(DType dtype, const Shape& shape)
    : Tensor(TensorInfo{.dtype = dtype, .shape = shape, .shape_signature = shape}) {}

Tensor::Tensor(TensorInfo info) : Tensor(std::move(info), nullptr) {
  check_shape(shape(), ErrorCategory::invalid_argument);
  if (dtype() == DType::string) {
    const auto strings = std::make_shared<Strings>(shape().elements());
    data_ = {strings, reinterpret_cast<std::byte*>(strings->elements.data())};
  } else {
    data_ = allocate_bytes(info_->byte_size());
  }
}

Tensor::Tensor(TensorInfo info, std::shared_ptr<std::byte> data)
    : info_(std::make_shared<const TensorInfo>(std::move(info))), data_(std::move(data)) {}

std::string Tensor::label() const { return name().empty() ? "the tensor" : text("tensor '{}'", name()); }

void Tensor::check_type(DType dtype) const {
  if (dtype != this->dtype()) {
    fail(ErrorCategory::invalid_argument, "{} holds {}, not {}", label(), this->dtype(), dtype);
  }
}

void Tensor::check_accepts(DType dtype, const Shape& shape) const {
  check_type(dtype);
  if (shape != this->shape()) {
    fail(ErrorCategory::invalid_argument, "{} has shape {}, not {}", label(), this->shape(), shape);
  }
}

void Tensor::copy_from(DType dtype, const void* values, size_t count) const {
  check_type(dtype);
  if (count != static_cast<size_t>(shape().elements())) {
    fail(ErrorCategory::invalid_argument, "{} has shape {} and takes {} elements, not {}", label(), shape(),
         shape().elements(), count);
  }
  if (dtype == DType::string) {
    std::copy_n(static_cast<const std::string*>(values), count, as<std::string>().begin());
  } else if (count > 0) {
    std::memmove(data_.get(), values, info_->byte_size());
  }
}

void Tensor::copy_from(const Tensor& source) const {
  check_accepts(source.dtype(), source.shape());
  copy_from(dtype(), source.data_.get(), shape().elements());
}

Tensor Tensor::with_info(TensorInfo info) const {
  check_accepts(info.dtype, info.shape);
  return {std::move(info), data_};
}

Tensor Tensor::clone() const {
  Tensor copy(*info_);
  copy.copy_from(*this);
  return copy;
}

}  // namespace junco
