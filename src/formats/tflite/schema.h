#pragma once

#include <climits>

// An op has this name, and musl and macOS have it as a macro.
#undef ARG_MAX

#include <array>

#include "base/flatbuffer_vectors.h"
#include "junco/dtype.h"
#include "tflite_generated.h"

namespace junco::tflite {

constexpr uint32_t schema_version = 3;

using Code = fb::BuiltinOperator;

/// The `DType` of each `fb::TensorType`, in that enum's order.
inline constexpr std::array tensor_dtypes{
    DType::float32, DType::float16,   DType::int32,  DType::uint8,   DType::int64,      DType::string, DType::boolean,
    DType::int16,   DType::complex64, DType::int8,   DType::float64, DType::complex128, DType::uint64, DType::resource,
    DType::unknown, DType::uint32,    DType::uint16, DType::unknown, DType::bfloat16};

}  // namespace junco::tflite
