// Uses the C++ API and the platform layer, and prints what it sees. Standard input has a command and then its
// arguments, one on each line, in UTF-8. An error is printed too, with the exit status 1.

#include <bit>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <limits>

#include "base/fail.h"
#include "junco/junco.h"
#include "platform/atomic_file.h"
#include "platform/cores.h"
#include "platform/denormals.h"
#include "platform/file.h"
#include "platform/folders.h"
#include "platform/numbers.h"
#include "platform/paths.h"
#include "platform/shared_library.h"

namespace junco {
namespace {

template <typename... Arguments>
void print(fmt::string_view pattern, const Arguments&... arguments) {
  std::puts(text(pattern, arguments...).c_str());
}

std::string next_line() {
  std::string line;
  std::getline(std::cin, line);
  return line;
}

std::filesystem::path next_path() { return path_from_utf8(next_line()); }

/// Arguments: the model, the labels or nothing, a file of RGB pixels, and their width and height.
template <typename Task>
auto run_task() {
  const std::filesystem::path model = next_path();
  Task task(model, {.top = 3, .labels = next_path(), .threads = 2});
  const std::filesystem::path picture = next_path();
  const std::string pixels = read_file_part(picture, 0, std::filesystem::file_size(picture));
  const Image image = Image::view({reinterpret_cast<const uint8_t*>(pixels.data()), pixels.size()}, PixelFormat::rgb,
                                  {std::stoi(next_line()), std::stoi(next_line())});
  return task.run_async(image).get();
}

void classify() {
  for (const Classification& found : run_task<Classifier>()) print("{}\t{}", found.label, found.score);
}

void detect() {
  for (const Detection& found : run_task<Detector>()) {
    print("{}\t{}\t{}\t{}\t{}\t{}", found.label, found.score, found.box.x, found.box.y, found.box.width,
          found.box.height);
  }
}

/// Arguments: a model that never ends if its input is true.
void cancel() {
  Engine engine(Model::load(next_path()));
  engine.input(0).bytes()[0] = std::byte{1};
  StopSource stop;
  std::future<void> run = std::async(std::launch::async, [&] { engine.run_cancellable(stop.get_token()); });
  run.wait_for(std::chrono::milliseconds(50));
  stop.request_stop();
  run.get();
}

/// Arguments: a model. It prints a hash of the output before and after its file is overwritten, or that is tried.
void rewrite() {
  const std::filesystem::path path = next_path();
  const std::string junk(std::filesystem::file_size(path), '\x55');
  const auto overwrite = [&] {
    print("{}", std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << junk ? "written" : "refused");
  };
  {
    Engine engine(Model::load(path));
    const auto run = [&] {
      engine.run();
      const std::span<const std::byte> bytes = engine.output(0).bytes();
      print("{}", std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
    };
    run();
    overwrite();
    run();
  }
  overwrite();
}

/// Arguments: a path, its new text, and "commit" or "abandon".
void write() {
  AtomicFile file(next_path());
  std::ofstream(file.path()) << next_line();
  if (next_line() == "commit") file.commit();
}

/// Arguments: the name of a library that exports `TfLiteVersion`.
void load() {
  print("{}", SharedLibrary(next_line(), "cannot load it").require<const char*()>("TfLiteVersion", "the C library")());
}

void describe() {
  print("isas\t{}", join(available_isas(), " "));
  print("cores\t{}", usable_cores());
  print("l1\t{}", host_topology().cache_bytes(1));
  print("l2\t{}", host_topology().cache_bytes(2));
  print("cache\t{}", to_utf8(user_cache_directory()));
  print("number\t{}", parse_double("-1.25e-3").value_or(0));
  const volatile float least = std::numeric_limits<float>::min();
  const auto halve = [&] {
    const volatile float half = least / 2;
    return std::bit_cast<uint32_t>(float{half});
  };
  {
    const FlushDenormals flush;
    print("flushed\t{}", halve());
  }
  print("restored\t{}", halve());
}

}  // namespace
}  // namespace junco

int main() try {
  const std::map<std::string, void (*)()> commands{{"classify", junco::classify}, {"detect", junco::detect},
                                                   {"cancel", junco::cancel},     {"rewrite", junco::rewrite},
                                                   {"write", junco::write},       {"load", junco::load},
                                                   {"describe", junco::describe}};
  commands.at(junco::next_line())();
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
