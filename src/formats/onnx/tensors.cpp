#include <charconv>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/strings.h"
#include "formats/companion_file.h"
#include "formats/onnx/definitions.h"
#include "formats/onnx/fields.h"
#include "ops/elements.h"
#include "platform/paths.h"

namespace junco::onnx {
namespace {

constexpr int64_t uint4_code = 21, int4_code = 22, uint2_code = 25, int2_code = 26;

/// A TensorProto's fields. Its elements are in one of the last six.
struct StoredTensor {
  std::string_view name;
  int64_t code = 0;
  std::vector<int64_t> sizes;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
  std::string_view raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
};

StoredTensor read_fields(std::string_view message) {
  StoredTensor tensor;
  for (Fields fields(message); fields.next();) {
    const uint32_t number = fields.number();
    if (number == 1) fields.append_to(tensor.sizes);
    if (number == 2) tensor.code = fields.integer();
    if (number == 4) fields.append_to(tensor.floats);
    if (number == 5 || number == 7 || number == 11) fields.append_to(tensor.integers);
    if (number == 6) add_element(tensor.strings) = fields.bytes();
    if (number == 8) tensor.name = fields.bytes();
    if (number == 9) tensor.raw = fields.bytes();
    if (number == 10) fields.append_to(tensor.doubles);
    if (number == 13) tensor.external.insert(fields.entry());
    if (number == 14) tensor.is_external = fields.integer() == 1;
  }
  return tensor;
}

Shape shape_from(const std::vector<int64_t>& sizes) {
  require_support(sizes.size() <= Shape::max_rank, "it has more than {} axes", Shape::max_rank);
  check_shape(Shape(sizes), ErrorCategory::invalid_model);
  return Shape(sizes);
}

/// The bytes that the tensor's list of numbers stands for. An integer holds the bits of an element of `size` bytes.
FileBytes listed_bytes(const StoredTensor& tensor, size_t size) {
  if (!tensor.floats.empty()) return FileBytes::copy(std::as_bytes(std::span(tensor.floats)));
  if (!tensor.doubles.empty()) return FileBytes::copy(std::as_bytes(std::span(tensor.doubles)));
  std::vector<std::byte> bytes;
  for (const int64_t& integer : tensor.integers)
    std::ranges::copy(std::as_bytes(std::span(&integer, 1)).first(std::min<size_t>(size, 8)), back_inserter(bytes));
  return FileBytes::copy(bytes);
}

/// A byte for each element, of which the lowest bits of a byte hold the first.
std::shared_ptr<const std::byte> unpacked(std::span<const std::byte> packed, int bits, const Value& value) {
  const Buffer<uint8_t> elements(value.shape.elements());
  const int sign = value.dtype() == DType::int8 ? 1 << (bits - 1) : 0;
  for (size_t i = 0; i < elements.size(); ++i) {
    const int element = std::to_integer<int>(packed[i * bits / 8]) >> (i * bits % 8) & ((1 << bits) - 1);
    elements[i] = static_cast<uint8_t>((element ^ sign) - sign);
  }
  return elements.bytes();
}

}  // namespace

DType dtype_from(int64_t code) {
  using enum DType;
  static constexpr std::array types{unknown, float32, uint8,   int8,   uint16, int16,     int32,      int64,   string,
                                    boolean, float16, float64, uint32, uint64, complex64, complex128, bfloat16};
  return code >= 0 && code < std::ssize(types) ? types[code] : unknown;
}

int narrow_bits(int64_t code) {
  return code == uint4_code || code == int4_code ? 4 : code == uint2_code || code == int2_code ? 2 : 0;
}

DType widened_dtype(int64_t code) {
  if (narrow_bits(code) == 0) return dtype_from(code);
  return code == int4_code || code == int2_code ? DType::int8 : DType::uint8;
}

FileBytes TensorParser::external_data(const std::map<std::string_view, std::string_view>& keys) {
  require(keys.contains("location"), "its external data has no location");
  const std::string_view location = keys.at("location");
  if (!companions_.contains(location))
    companions_[location] = map_companion(path_, path_from_utf8(location), "weights");
  const FileBytes& file = companions_[location];
  const auto number = [&](std::string_view key, size_t value) {
    if (!keys.contains(key)) return value;
    const std::string_view digits = keys.at(key);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    require(error == std::errc() && end == digits.data() + digits.size(), "the {} of its external data is '{}'", key,
            digits);
    return value;
  };
  const size_t size = file.span().size();
  const size_t offset = number("offset", 0);
  const size_t length = number("length", size - offset);
  require(offset <= size && length <= size - offset, "its data lies past the end of '{}', which may be truncated",
          location);
  return file.part(file.span().subspan(offset, length));
}

TensorDef TensorParser::parse(std::string_view message) {
  StoredTensor stored = read_fields(message);
  const auto read = [&] {
    Value value{{widened_dtype(stored.code)}, shape_from(stored.sizes)};
    if (value.dtype() == DType::unknown) return zeros_of(value.type, {0});
    const int64_t count = value.shape.elements();
    if (value.dtype() == DType::string) {
      require(std::ssize(stored.strings) == count, "it has {} strings, but needs {}", stored.strings.size(), count);
      value.constant = string_constant(std::move(stored.strings));
      return value;
    }
    const FileBytes file = stored.is_external   ? external_data(stored.external)
                           : stored.raw.empty() ? listed_bytes(stored, size_of(value.dtype()))
                                                : file_.part(std::as_bytes(std::span(stored.raw)));
    const std::span<const std::byte> bytes = file.span();
    const int bits = narrow_bits(stored.code);
    const size_t needed = bits > 0 ? divide_up(count * bits, 8) : value.byte_size();
    require(bytes.size() == needed, "it has {} bytes of data, but {}{} needs {}", bytes.size(), value.dtype(),
            value.shape, needed);
    // Many tensors may name the same external bytes.
    ResourceBudget::spend(static_cast<double>(value.byte_size()));
    value.constant = count == 0 ? allocate_bytes(0)
                     : bits > 0 ? unpacked(bytes, bits, value)
                                : file.share(bytes.data());
    return value;
  };
  return {stored.name, with_context([&] { return text("tensor '{}'", stored.name); }, read), narrow_bits(stored.code)};
}

TensorDef TensorParser::parse_sparse(std::string_view message) {
  TensorDef values;
  Value indices;
  std::vector<int64_t> sizes;
  for (Fields fields(message); fields.next();) {
    const uint32_t number = fields.number();
    if (number == 1) values = parse(fields.bytes());
    if (number == 2) indices = parse(fields.bytes()).value;
    if (number == 3) fields.append_to(sizes);
  }
  const Value listed = values.value;
  const Shape shape = shape_from(sizes);
  const int64_t count = listed.shape.elements();
  // The indices are either positions in the flattened tensor, or rows of coordinates.
  const Shape indexed = indices.shape.rank() == 1 ? Shape{shape.elements()} : shape;
  require(listed.constant && is_number(listed.dtype()) && indices.dtype() == DType::int64 &&
              indices.shape.elements() == count * indexed.rank(),
          "the sparse tensor '{}' needs numbers, and an int64 index for each", values.name);
  ResourceBudget::check_tensor(listed.dtype(), shape);
  const size_t size = size_of(listed.dtype());
  ResourceBudget::spend(static_cast<double>(size * shape.elements()));
  const std::shared_ptr<std::byte> dense = allocate_bytes(size * shape.elements());
  const std::byte* next = indices.constant.get();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t length : indexed) {
      int64_t index = 0;
      std::memcpy(&index, std::exchange(next, next + sizeof index), sizeof index);
      require(index >= 0 && index < length, "the sparse tensor '{}' has an index outside its shape", values.name);
      position = position * length + index;
    }
    std::memcpy(dense.get() + position * size, listed.constant.get() + i * size, size);
  }
  values.value = {listed.type, shape, dense};
  return values;
}

}  // namespace junco::onnx
