#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "junco/export.h"

namespace junco {

/// Element types. `unknown` stands for any type in a file that Junco cannot hold.
enum class DType : uint8_t {
  float32,
  float16,
  float64,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  complex64,
  complex128,
  bfloat16,
  string,    ///< Any bytes, of any length.
  resource,  ///< The int32 that names a variable or a hash table.
  unknown,
};

/// The type's name, which is NumPy's if NumPy has the type.
JUNCO_API std::string_view name_of(DType dtype);

/// Bytes per element; for a string, those of a pointer.
JUNCO_API size_t size_of(DType dtype);

/// The element type that the C++ type `T` holds.
template <typename T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<U, std::complex<float>>) {
    return DType::complex64;
  } else if constexpr (std::is_same_v<U, std::complex<double>>) {
    return DType::complex128;
  } else if constexpr (std::is_same_v<U, std::string>) {
    return DType::string;
  } else if constexpr (std::is_same_v<U, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::float64;
  } else {
    static_assert(std::is_integral_v<U>, "no tensor holds this type");
    constexpr int width = sizeof(U) == 1 ? 0 : sizeof(U) == 2 ? 1 : sizeof(U) == 4 ? 2 : 3;
    return static_cast<DType>(static_cast<int>(std::is_signed_v<U> ? DType::int8 : DType::uint8) + width);
  }
}

}  // namespace junco
