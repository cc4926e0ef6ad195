#include "junco/dtype.h"

#include <array>

namespace junco {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

constexpr std::array<Traits, static_cast<size_t>(DType::unknown) + 1> traits{{
    {"float32", 4},
    {"float16", 2},
    {"float64", 8},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"bool", 1},
    {"complex64", 8},
    {"complex128", 16},
    {"bfloat16", 2},
    {"string", sizeof(void*)},
    {"resource", 4},
    {"unknown", 0},
}};

}  // namespace

std::string_view name_of(DType dtype) { return traits[static_cast<size_t>(dtype)].name; }

size_t size_of(DType dtype) { return traits[static_cast<size_t>(dtype)].size; }

}  // namespace junco
