#include "cli/input_values.h"

#include <fmt/format.h>

#include <cstring>

#include "cli/numpy_files.h"
#include "cli/output.h"

namespace junco::cli {
namespace {

void fill(const Tensor& input, const std::string& name, const std::string& file) {
  const Tensor array = read_npy(file);
  if (array.dtype() != input.dtype() || array.shape() != input.shape()) {
    const bool resizable = array.dtype() == input.dtype() && array.shape().rank() == input.shape().rank();
    refuse(fmt::format(
        "{} holds {}{}, but input '{}' takes {}{}{}", file, name_of(array.dtype()), array.shape().to_string(), name,
        name_of(input.dtype()), input.shape().to_string(),
        resizable ? fmt::format("; to resize it, add --shape {}={}", name, fmt::join(array.shape(), ",")) : ""));
  }
  input.copy_from(array);
}

/// Fills a tensor of 16-bit floats with numbers from a quarter to one, given the bits of those two.
void fill_halves(const Tensor& input, uint16_t quarter, uint16_t one, std::mt19937& random) {
  for (size_t at = 0; at < input.bytes().size(); at += sizeof(uint16_t)) {
    const uint16_t bits = std::uniform_int_distribution<uint16_t>(quarter, one)(random);
    std::memcpy(&input.bytes()[at], &bits, sizeof(bits));
  }
}

}  // namespace

bool takes_random_values(const Tensor& input) {
  const DType dtype = input.dtype();
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::float16 || dtype == DType::bfloat16 ||
         dtype == DType::int8 || dtype == DType::uint8 || (dtype == DType::int16 && !input.quantization().empty());
}

void fill_randomly(const Tensor& input, std::mt19937& random) {
  if (!takes_random_values(input)) return;
  switch (input.dtype()) {
    case DType::float32:
      for (float& value : input.as<float>()) value = std::uniform_real_distribution<float>()(random);
      break;
    case DType::float64:
      for (double& value : input.as<double>()) value = std::uniform_real_distribution<double>()(random);
      break;
    case DType::float16: fill_halves(input, 0x3400, 0x3c00, random); break;
    case DType::bfloat16: fill_halves(input, 0x3e80, 0x3f80, random); break;
    default:
      for (std::byte& value : input.bytes()) value = static_cast<std::byte>(random());
  }
}

std::vector<std::string> fill_from_files(const Engine& engine, const CommonOptions& common,
                                         const std::vector<std::string>& arguments) {
  std::map<int, std::string> named;  // By tensor index.
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (std::error_code missing; equals == std::string::npos || std::filesystem::exists(argument, missing)) {
      unnamed.push_back(argument);
    } else if (!named.emplace(engine.input(argument.substr(0, equals)).info().index, argument.substr(equals + 1))
                    .second) {
      refuse(fmt::format("input '{}' is given twice", argument.substr(0, equals)));
    }
  }
  const std::vector<TensorInfo> infos = named_infos(engine.model(), common.engine.signature, engine.inputs());
  if (arguments.size() > infos.size()) {
    refuse(fmt::format("{} takes {} inputs, not {}", common.model, infos.size(), arguments.size()));
  }
  std::vector<std::string> files;
  auto next = unnamed.begin();
  for (size_t position = 0; position < infos.size(); ++position) {
    const TensorInfo& info = infos[position];
    if (!named.contains(info.index) && next == unnamed.end()) {
      refuse(fmt::format("input '{0}' is missing; add --input {0}=FILE.npy with {1}{2}", info.name, name_of(info.dtype),
                         info.shape.to_string()));
    }
    fill(engine.input(position), info.name,
         files.emplace_back(named.contains(info.index) ? named[info.index] : *next++));
  }
  return files;
}

}  // namespace junco::cli
