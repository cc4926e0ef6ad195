// libFuzzer's entry points, for the target that JUNCO_FUZZ_TARGET names.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "fuzz/target.h"

namespace {

using junco::fuzz::Choices;
using junco::fuzz::Target;

const Target& target() {
  static const Target chosen = [] {
    const char* name = std::getenv("JUNCO_FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe): nothing sets a variable.
    std::string names;
    for (const Target& target : junco::fuzz::all_targets()) {
      if (name != nullptr && target.name == name) return target;
      names += " " + target.name;
    }
    std::cerr << "JUNCO_FUZZ_TARGET must be one of:" << names << "\n";
    std::quick_exit(2);
  }();
  return chosen;
}

std::string string_of(const uint8_t* data, size_t size) { return {data, data + size}; }

/// 0 if there is no room, which makes libFuzzer try another mutation.
size_t deliver(const std::string& input, uint8_t* data, size_t room) {
  return input.size() > room ? 0 : std::ranges::copy(input, data).out - data;
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

/// Puts the seeds in the folder that JUNCO_FUZZ_INPUTS names, if there is one.
int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const std::vector<std::string> seeds = target().seeds();
  const char* folder = std::getenv("JUNCO_FUZZ_INPUTS");  // NOLINT(concurrency-mt-unsafe): as above.
  for (size_t i = 0; folder != nullptr && i < seeds.size(); ++i) {
    std::ofstream(std::filesystem::path(folder) / ("seed-" + std::to_string(i)), std::ios::binary) << seeds[i];
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target().accepts(string_of(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  static const std::vector<std::string> seeds = target().seeds();
  static const bool is_text = target().name == "labels" || target().name == "npy";
  Choices choices(seed);
  // libFuzzer's own mutations know what the code compared the input with.
  if (choices.one_in(is_text ? 2 : 12)) return LLVMFuzzerMutate(data, size, room);
  return deliver(target().mutate(string_of(data, size), choices.among(seeds), choices), data, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second, size_t second_size,
                                 uint8_t* data, size_t room, unsigned seed) {
  Choices choices(seed);
  return deliver(target().mutate(string_of(first, first_size), string_of(second, second_size), choices), data, room);
}
}
