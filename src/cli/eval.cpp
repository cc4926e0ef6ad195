#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"

namespace junco::cli {
namespace {

struct EvalRow {
  std::string model;
  std::string precision;  ///< Empty unless it was asked for.
  Evaluation result;

  std::string title() const { return printable(model) + (precision.empty() ? "" : " (" + precision + ")"); }
};

Json accuracy_json(const Accuracy& accuracy) {
  if (accuracy.top1) return {{"top1", *accuracy.top1}, {"top5", accuracy.top5.value_or(0)}};
  return {{"map50", accuracy.map50.value_or(0)}, {"map50_95", accuracy.map50_95.value_or(0)}};
}

Json merged(Json first, const Json& second) {
  first.update(second);
  return first;
}

Json eval_json(const EvalRow& row) {
  const Evaluation& result = row.result;
  Json json = merged({{"model", row.model}, {"images", result.images}}, accuracy_json(result.accuracy));
  if (!row.precision.empty()) json["precision"] = row.precision;
  json.update({{"milliseconds", result.time.count()}, {"threads", result.threads}, {"bytes", result.model_bytes}});
  if (!result.trials.empty()) json["pixels"] = result.trials[0].pixels;
  for (const auto& [pixels, accuracy] : result.trials)
    json["trials"].push_back(merged({{"pixels", pixels}}, accuracy_json(accuracy)));
  for (const auto& [label, count, accuracy] : result.classes)
    json["classes"].push_back(merged({{"label", label}, {"count", count}}, accuracy_json(accuracy)));
  return json;
}

std::string accuracy_columns(const Accuracy& accuracy) {
  return accuracy.top1 ? fmt::format("{:7.1f}%  {:7.1f}%", 100 * *accuracy.top1, 100 * accuracy.top5.value_or(0))
                       : fmt::format("{:8.3f}  {:8.3f}", accuracy.map50.value_or(0), accuracy.map50_95.value_or(0));
}

void print_tables(const std::vector<EvalRow>& rows, size_t worst) {
  const Evaluation& first = rows[0].result;
  fmt::print("{}  {:>8}  {:>7}  {:>8}  model\n", first.accuracy.top1 ? "   top-1     top-5" : "   mAP50  mAP50-95",
             "pictures", "ms", "MB");
  for (const EvalRow& row : rows) {
    fmt::print("{}  {:8}  {:7.2f}  {:8.2f}  {}\n", accuracy_columns(row.result.accuracy), row.result.images,
               row.result.time.count(), static_cast<double>(row.result.model_bytes) / 1e6, row.title());
  }
  fmt::print("Times are medians for a picture on {} thread{}.\n", first.threads, first.threads == 1 ? "" : "s");
  for (const EvalRow& row : rows) {
    const Evaluation& result = row.result;
    if (!result.trials.empty()) {
      fmt::print("\n{} does not say its pixel range. --pixels {} fits best, and was used:\n", row.title(),
                 result.trials[0].pixels);
      for (const auto& [pixels, accuracy] : result.trials) fmt::print("{}  {}\n", accuracy_columns(accuracy), pixels);
    }
    if (worst > 0) fmt::print("\nThe worst classes of {}:\n", row.title());
    for (const auto& [label, count, accuracy] : std::span(result.classes).first(std::min(worst, result.classes.size())))
      fmt::print("{}  {:8}  {}\n", accuracy_columns(accuracy), count, printable(label));
  }
}

}  // namespace

void evaluate_models(const CommonOptions& common, const TaskOptions& task, const EvalArguments& arguments) {
  std::vector<std::string> paths{common.model};
  paths.insert(paths.end(), arguments.paths.begin(), arguments.paths.end() - 1);
  // A misspelt name is better found before the first long run.
  std::vector<Model> models;
  for (CommonOptions own = common; const std::string& path : paths) {
    own.model = path;
    models.push_back(load_model(own));
  }
  const std::vector<std::string> precisions =
      arguments.precisions.empty() ? std::vector{std::string()} : arguments.precisions;
  const auto runs = static_cast<double>(models.size() * precisions.size());
  std::vector<EvalRow> rows;
  Progress progress;
  for (size_t index = 0; index < models.size(); ++index) {
    for (const std::string& precision : precisions) {
      TaskOptions options = task;
      if (!precision.empty()) options.precision = precision == "half" ? Precision::half : Precision::full;
      const auto show = [&](double fraction) { progress.show((static_cast<double>(rows.size()) + fraction) / runs); };
      rows.push_back({paths[index], precision, evaluate(models[index], arguments.paths.back(), options, show)});
      progress.hide();
      if (common.json) print_json(eval_json(rows.back()));
    }
  }
  if (!common.json) print_tables(rows, arguments.worst);
}

}  // namespace junco::cli
