#include <atomic>
#include <future>
#include <numeric>

#include "datasets/average_precision.h"
#include "datasets/class_matching.h"
#include "junco/datasets.h"
#include "junco/media.h"
#include "junco/tasks.h"

namespace junco {
namespace datasets {
namespace {

using Categories = std::map<int, int>;  // By the model's class id.

/// Scores a classifier. `Outcome` is what it keeps of one picture.
struct TopK {
  using Task = Classifier;

  struct Outcome {
    int category = 0;
    size_t rank = SIZE_MAX;  ///< Of the right class.
    float score = 0;         ///< Likewise.
  };

  static void set_defaults(TaskOptions& options) { options.top = 5; }

  static Outcome judge(const Example& example, Size /*size*/, const std::vector<Classification>& classes,
                       const Categories& categories) {
    Outcome outcome{example.annotations[0].category};
    for (size_t rank = 0; rank < classes.size(); ++rank) {
      if (!classes[rank].head.empty())
        refuse("the model has several heads; name the one to measure with the option `outputs`");
      const auto category = categories.find(classes[rank].id);
      if (category != categories.end() && category->second == outcome.category)
        return {outcome.category, rank, classes[rank].score};
    }
    return outcome;
  }

  static Accuracy accuracy_of(std::span<const Outcome> outcomes) {
    const auto within = [&](size_t ranks) {
      return static_cast<double>(
                 std::ranges::count_if(outcomes, [&](const Outcome& own) { return own.rank < ranks; })) /
             static_cast<double>(outcomes.size());
    };
    return {.top1 = within(1), .top5 = within(5)};
  }

  /// Returns what ranks pixel ranges: with few pictures accuracies tie, so confidence counts too.
  static double summarize(std::vector<Outcome> outcomes, const Dataset& dataset, Evaluation& result) {
    std::map<int, std::vector<Outcome>> by_category;
    double scores = 0;
    for (const Outcome& outcome : outcomes) {
      by_category[outcome.category].push_back(outcome);
      scores += outcome.score;
    }
    for (const auto& [category, own] : by_category)
      result.classes.push_back({dataset.categories.at(category), std::ssize(own), accuracy_of(own)});
    result.accuracy = accuracy_of(outcomes);
    const auto count = static_cast<double>(outcomes.size());
    return result.accuracy.main() + scores / count / count;
  }
};

/// Scores a detector.
struct MeanAveragePrecision {
  using Task = Detector;

  struct OfClass {
    int64_t objects = 0;
    std::vector<Verdict> verdicts;
  };
  using Outcome = std::map<int, OfClass>;

  /// The curve of precision against recall needs the weak detections too.
  static void set_defaults(TaskOptions& options) { options.threshold = options.threshold.value_or(0.001f); }

  static Outcome judge(const Example& example, Size size, const std::vector<Detection>& detections,
                       const Categories& categories) {
    const bool is_fractions = example.size == Size{1, 1};
    if (!is_fractions && example.size != Size{} && example.size != size) {
      refuse("it is {} by {} as it is displayed, but its annotations are for {} by {}", size.width, size.height,
             example.size.width, example.size.height);
    }
    std::map<int, std::pair<std::vector<ScoredBox>, std::vector<Annotation>>> by_category;
    for (const Detection& found : detections) {
      if (!found.corners.empty()) refuse("the model gives oriented boxes, and mAP is computed only for upright ones");
      if (const auto category = categories.find(found.id); category != categories.end())
        by_category[category->second].first.push_back(
            {found.score, {found.box.x, found.box.y, found.box.width, found.box.height}});
    }
    for (Annotation truth : example.annotations) {
      for (size_t at = 0; is_fractions && at < 4; ++at) truth.box[at] *= at % 2 == 0 ? size.width : size.height;
      by_category[truth.category].second.push_back(truth);
    }
    Outcome outcome;
    for (auto& [category, boxes] : by_category)
      outcome[category] = {std::ranges::count(boxes.second, false, &Annotation::is_crowd),
                           datasets::judge(std::move(boxes.first), boxes.second)};
    return outcome;
  }

  static double summarize(const std::vector<Outcome>& outcomes, const Dataset& dataset, Evaluation& result) {
    Outcome all;
    for (const Outcome& outcome : outcomes) {
      for (const auto& [category, own] : outcome) {
        all[category].objects += own.objects;
        std::ranges::copy(own.verdicts, std::back_inserter(all[category].verdicts));
      }
    }
    std::erase_if(all, [](const auto& entry) { return entry.second.objects == 0; });
    if (all.empty()) refuse("the data set has no objects of the classes to measure");
    double map50 = 0;
    double map50_95 = 0;
    for (auto& [category, own] : all) {
      const auto precisions = average_precisions(std::move(own.verdicts), own.objects);
      const double mean = std::accumulate(precisions.begin(), precisions.end(), 0.0) / iou_thresholds;
      const std::string& name = dataset.categories.at(category);
      result.classes.push_back(
          {name.empty() ? std::to_string(category) : name, own.objects, {.map50 = precisions[0], .map50_95 = mean}});
      map50 += precisions[0] / static_cast<double>(all.size());
      map50_95 += mean / static_cast<double>(all.size());
    }
    result.accuracy = {.map50 = map50, .map50_95 = map50_95};
    return map50_95;
  }
};

/// Runs one model over examples, several at a time. Returns the result and `Metric::summarize`'s figure.
template <typename Metric>
std::pair<Evaluation, double> measure(const Model& model, TaskOptions options, int workers, const Dataset& dataset,
                                      const Categories& categories, const ProgressCallback& on_progress) {
  const std::vector<Example>& examples = dataset.examples;
  Metric::set_defaults(options);
  options.threads /= workers;
  std::vector<typename Metric::Outcome> outcomes(examples.size());
  std::vector<Milliseconds> times(examples.size());
  std::atomic<size_t> next = 0;
  const auto work = [&](bool reports) {
    try {
      typename Metric::Task task(model, options);
      for (size_t index = next++; index < examples.size(); index = next++) {
        const Image image = read_image(examples[index].picture);
        outcomes[index] = with_context(
            [&] { return examples[index].picture.string(); },
            [&] { return Metric::judge(examples[index], image.displayed_size(), task.run(image), categories); });
        const Timing timing = task.last_timing();
        times[index] = timing.prepare + timing.infer + timing.decode;
        if (reports) on_progress(static_cast<double>(index + 1) / static_cast<double>(examples.size()));
      }
    } catch (...) {
      next = examples.size();
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  for (int helper = 1; helper < workers; ++helper) helpers.push_back(std::async(std::launch::async, work, false));
  work(true);
  for (std::future<void>& helper : helpers) helper.get();

  std::ranges::sort(times);
  Evaluation result{.images = std::ssize(examples),
                    .time = times[times.size() / 2],
                    .threads = options.threads,
                    .model_bytes = model.file_size()};
  const double figure = Metric::summarize(std::move(outcomes), dataset, result);
  std::ranges::stable_sort(result.classes, {}, [](const Evaluation::Class& own) { return own.accuracy.main(); });
  return {result, figure};
}

template <typename Metric>
Evaluation evaluate_with(const Model& model, Dataset dataset, TaskOptions options, Preprocessor& probe,
                         const ProgressCallback& on_progress) {
  const Categories categories = match_classes(probe, dataset, options);
  for (Example& example : dataset.examples) {
    std::erase_if(example.annotations, [&](const Annotation& own) {
      return std::ranges::none_of(categories, [&](const auto& entry) { return entry.second == own.category; });
    });
  }
  if (std::is_same_v<Metric, TopK>)
    std::erase_if(dataset.examples, [](const Example& example) { return example.annotations.empty(); });
  if (dataset.examples.empty()) refuse("the data set has no pictures to measure on");
  const int workers =
      probe.can_run_copies() ? static_cast<int>(std::min<size_t>(options.threads, dataset.examples.size())) : 1;

  // A wrong range loses a few points, which takes some hundred pictures to see.
  constexpr size_t most_trial_pictures = 256;
  const std::vector<const char*> ranges =
      probe.knows_pixels() ? std::vector<const char*>() : std::vector{"0..1", "-1..1", "0..255", "imagenet", "caffe"};
  Dataset sample{{}, dataset.categories};
  const size_t count = std::min(dataset.examples.size(), most_trial_pictures);
  for (size_t index = 0; index < count; ++index)
    sample.examples.push_back(dataset.examples[index * dataset.examples.size() / count]);
  const auto total = static_cast<double>(ranges.size() * count + dataset.examples.size());
  double done = 0;
  const auto run = [&](const Dataset& part) {
    const auto size = static_cast<double>(part.examples.size());
    return measure<Metric>(model, options, workers, part, categories,
                           [&, before = std::exchange(done, done + size)](double fraction) {
                             if (on_progress) on_progress((before + fraction * size) / total);
                           });
  };
  std::multimap<double, Evaluation::Trial, std::greater<>> trials;
  for (const char* range : ranges) {
    options.pixels = range;
    try {
      const auto [result, figure] = run(sample);
      trials.insert({figure, {range, result.accuracy}});
    } catch (const Error& error) {
      // With a wrong range, a model may give what no decoder accepts. Any other cause shows in the last run.
      if (error.category() != ErrorCategory::invalid_argument && error.category() != ErrorCategory::runtime) throw;
    }
  }
  if (!trials.empty()) options.pixels = trials.begin()->second.pixels;
  Evaluation result = run(dataset).first;
  for (const auto& [figure, trial] : trials) result.trials.push_back(trial);
  return result;
}

}  // namespace
}  // namespace datasets

Evaluation evaluate(const ModelSource& source, const std::filesystem::path& path, const TaskOptions& given,
                    const ProgressCallback& on_progress) {
  using namespace datasets;
  const Model& model = source.model;
  TaskOptions options = given;
  std::optional<Preprocessor> probe(std::in_place, model, options);
  if (probe->engine().inputs().size() > 1) refuse("the model has other inputs besides the image");
  if (probe->task() == "classify")
    return evaluate_with<TopK>(model, read_class_folders(path), options, *probe, on_progress);
  if (!probe->task().empty() && probe->task() != "detect") {
    refuse("{} is a model for `{}`; only classifiers and detectors can be evaluated",
           model.path().empty() ? "it" : model.path().string(), probe->task());
  }
  if (probe->task().empty() && !probe->problem().empty()) refuse("{}", probe->problem());
  if (probe->task().empty()) Detector(model, options).close();  // It throws, and says what the outputs are.
  Dataset dataset = read_detection_dataset(path);
  // A model without names is taken to have the data set's. Labels know how COCO's 80 fit a model with 90 ids.
  if (probe->labels().empty() && !dataset.categories.empty() && !dataset.categories.begin()->second.empty()) {
    for (const auto& [category, name] : dataset.categories) options.label_names.push_back(name);
    with_context(
        [&] {
          return std::string(
              "the model has no labels, and the data set's names do not fit it; give its own with --labels");
        },
        [&] {
          probe.emplace(model, options);
          if (probe->task().empty()) refuse("{}", probe->problem());
        });
  }
  return evaluate_with<MeanAveragePrecision>(model, std::move(dataset), options, *probe, on_progress);
}

}  // namespace junco
