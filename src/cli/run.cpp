#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands.h"
#include "cli/input_values.h"
#include "cli/numpy_files.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "platform/file.h"
#include "platform/interrupts.h"

namespace junco::cli {
namespace {

using Arrays = std::vector<std::pair<std::string, Tensor>>;

/// An output whose name is empty or already taken gets its position appended.
Arrays named_outputs(const Engine& engine, const CommonOptions& common) {
  Arrays arrays;
  std::set<std::string> taken{""};
  for (TensorInfo& info : named_infos(engine.model(), common.engine.signature, engine.outputs())) {
    while (!taken.insert(info.name).second) info.name += fmt::format("_{}", arrays.size());
    arrays.emplace_back(info.name, engine.output(arrays.size()));
  }
  return arrays;
}

/// Nested JSON lists, for the axes from `axis` on.
template <typename T>
Json nested(std::span<const T> elements, const Shape& shape, int axis) {
  if (axis == shape.rank()) return elements[0];
  Json list = Json::array();
  const auto size = static_cast<size_t>(shape.product(axis + 1, shape.rank()));
  for (int64_t i = 0; i < shape[axis]; ++i) list.push_back(nested(elements.subspan(i * size, size), shape, axis + 1));
  return list;
}

template <typename Visit>
void visit_elements(const Tensor& tensor, const Visit& visit) {
  const auto attempt = [&]<typename... T>(const T&... /*types*/) {
    return ((tensor.dtype() == dtype_of<T>() && (visit(tensor.as<const T>()), true)) || ...);
  };
  if (!attempt(float{}, double{}, int8_t{}, int16_t{}, int32_t{}, int64_t{}, uint8_t{}, uint16_t{}, uint32_t{},
               uint64_t{}, bool{}, std::string())) {
    refuse(fmt::format("{} outputs cannot be printed; save them with --output", name_of(tensor.dtype())));
  }
}

void print_as_json(const Arrays& arrays) {
  Json json = Json::object();
  for (const auto& array : arrays) {
    visit_elements(array.second, [&](auto elements) { json[array.first] = nested(elements, array.second.shape(), 0); });
  }
  print_json(json);
}

void print_as_text(const Arrays& arrays, bool with_elements) {
  constexpr size_t max_shown = 12;
  for (const auto& array : arrays) {
    const Tensor& tensor = array.second;
    fmt::print("{}  {}{}\n", printable(array.first), name_of(tensor.dtype()), tensor.shape().to_string());
    if (!with_elements) continue;
    visit_elements(tensor, [&](auto elements) {
      const std::string shown = fmt::format("{}", fmt::join(elements.first(std::min(elements.size(), max_shown)), " "));
      fmt::print("  {}{}\n", printable(shown), elements.size() > max_shown ? " ..." : "");
    });
  }
}

}  // namespace

void run(const CommonOptions& common, const RunOptions& options) {
  const Model model = load_model(common);
  Engine engine = make_engine(model, common);
  OutputGuard guard(common);
  guard.add_input(model);
  guard.add_input(engine.model());
  for (const std::string& file : fill_from_files(engine, common, options.inputs)) guard.add_input(file);
  if (!options.output.empty()) guard.add_output(options.output, "the outputs", OutputKind::arrays);
  warn_of_fallback(engine, common.engine);
  engine.run();
  const Arrays arrays = named_outputs(engine, common);
  const DeferInterrupts until_written;
  if (!options.output.empty()) write_npz(options.output, arrays);
  if (is_standard_output(options.output)) return;
  common.json ? print_as_json(arrays) : print_as_text(arrays, options.output.empty());
}

}  // namespace junco::cli
