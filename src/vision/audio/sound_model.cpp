#include "vision/audio/sound_model.h"

#include <random>

#include "base/fail.h"
#include "platform/paths.h"
#include "vision/decoders/scores.h"

namespace junco {
namespace vision {
namespace {

constexpr int64_t yamnet_classes = 521;
constexpr int64_t birdnet_samples = 144'000;

/// The sample rates that go with the lengths of well-known windows: YAMNet's, a second of Speech Commands, Teachable
/// Machine's and BirdNET's.
constexpr std::array<std::pair<int64_t, int>, 4> usual_rates{
    {{yamnet_features.window_samples(), 16'000}, {16'000, 16'000}, {44'032, 44'100}, {birdnet_samples, 48'000}}};

bool gives_yamnet_classes(const std::vector<TensorInfo>& outputs) {
  return std::ranges::any_of(outputs, [](const TensorInfo& info) { return info.shape.back() == yamnet_classes; });
}

Engine sound_engine(const Model& model, const TaskOptions& options) {
  EngineOptions wanted = engine_options(options);
  // YAMNet from TensorFlow Hub takes any length.
  const std::vector<TensorInfo> inputs = model.inputs(options.signature);
  if (wanted.shapes.empty() && inputs.size() == 1 && inputs[0].shape.rank() == 1 && inputs[0].shape[0] <= 1 &&
      gives_yamnet_classes(model.outputs(options.signature)))
    wanted.input_shapes = {{yamnet_features.window_samples()}};
  return Engine(model, wanted);
}

template <typename Integer>
void store_quantized(std::span<const float> values, const Tensor& input) {
  using Limits = std::numeric_limits<Integer>;
  // Plain 16-bit integers are PCM.
  const float scale = input.quantization().empty() ? 1.0f / 32768 : input.quantization().scale();
  const auto zero_point = static_cast<float>(input.quantization().zero_point());
  std::ranges::transform(values, input.as<Integer>().begin(), [&](float value) {
    return static_cast<Integer>(
        std::fmin(std::fmax(std::round(value / scale) + zero_point, Limits::min()), Limits::max()));
  });
}

}  // namespace

SoundModel::SoundModel(const Model& model, const TaskOptions& options, const AudioOptions& audio)
    : engine(sound_engine(model, checked_options(options))),
      threshold_(options.threshold.value_or(-INFINITY)),
      top_(options.top == 0 ? SIZE_MAX : options.top.value_or(5)) {
  if (engine.inputs().size() != 1)
    refuse(text("has {} inputs, where a sound classifier has one; use `junco run`", engine.inputs().size()));
  const TensorInfo input = engine.input(0).info();
  const bool is_byte = input.dtype == DType::int8 || input.dtype == DType::uint8;
  if (input.dtype != DType::float32 && input.dtype != DType::int16 && (!is_byte || input.quantization.empty()))
    refuse(text("takes {}, which cannot hold sound", input.dtype));
  const bool is_yamnet = gives_yamnet_classes(model.outputs(options.signature));
  choose_features(audio, is_yamnet);

  const Metadata metadata = read_metadata(model);
  if (!features_) {
    const auto usual = std::ranges::find(usual_rates, window, &std::pair<int64_t, int>::first);
    sample_rate = audio.sample_rate != 0       ? audio.sample_rate
                  : metadata.sample_rate != 0  ? metadata.sample_rate
                  : is_yamnet                  ? mel_sample_rate
                  : usual != usual_rates.end() ? usual->second
                                               : 0;
  }
  if (sample_rate <= 0) {
    refuse(
        text("takes {} numbers, and does not say at which sample rate. If they are samples, give the rate that it was "
             "trained on: --sample-rate HZ (in Python and C++, the option `sample_rate`)",
             window));
  }
  const std::optional<LabelFile> names = label_file_of(options, metadata);
  raw_scores(std::vector<float>(window));  // Some outputs have no shape before the first run.
  output_ = choose_output(options, names);
  const Classes classes{engine.output(output_).shape().back()};
  labels_ = names ? Labels(*names, classes) : Labels(classes.count);
  labels_.filter(options.allow, options.deny);
  activation_ = choose_activation(options.layout);
  engine.reset_state();
  engine.variables().reset();
}

void SoundModel::refuse(const std::string& cause) const {
  const std::filesystem::path& path = engine.model().path();
  fail(ErrorCategory::invalid_argument, "{} {}", path.empty() ? "the model" : to_utf8(path), cause);
}

void SoundModel::choose_features(const AudioOptions& audio, bool is_yamnet) {
  const Shape shape = engine.input(0).shape();
  window = shape.elements();
  const bool is_row = std::ranges::count(shape, 1) == shape.rank() - 1;
  if (is_row && audio.features.empty()) return;
  const auto fits = [&](const MelRecipe& recipe) {
    const auto frames = std::ranges::find(shape, recipe.frames);
    return window == int64_t{recipe.frames} * recipe.columns() &&
           (is_row || std::find(frames, shape.end(), recipe.columns()) != shape.end());
  };
  const auto recipe = std::ranges::find_if(mel_recipes, fits);
  if (recipe == mel_recipes.end())
    refuse(text("takes {}, which is neither a row of samples nor a spectrogram that Junco can compute", shape));
  if (audio.features != recipe->name && !(audio.features.empty() && is_yamnet)) {
    refuse(
        text("takes {}, a spectrogram, and does not say how that is computed. If it was trained on the features of "
             "{}, give --features {} (in Python and C++, the option `features`)",
             shape, recipe->name, recipe->name));
  }
  features_.emplace(*recipe);
  sample_rate = mel_sample_rate;
  // A keyword model is trained on clips of a whole second.
  window = recipe->normalizes ? mel_sample_rate : recipe->window_samples();
}

size_t SoundModel::choose_output(const TaskOptions& options, const std::optional<LabelFile>& names) const {
  std::vector<size_t> positions;
  std::vector<TensorInfo> infos;
  for (const Tensor& output : engine.outputs()) {
    const int64_t classes = output.shape().rank() > 0 ? output.shape().back() : 0;
    const bool suits = !options.outputs.empty() ? output.info().index == engine.output(options.outputs[0]).info().index
                                                : engine.outputs().size() == 1 || classes == yamnet_classes ||
                                                      (names && std::cmp_equal(classes, names->size()));
    if (suits && output.shape().elements() > 0 && classes > 0 && holds_numbers(output.dtype()))
      positions.push_back(infos.size());
    infos.push_back(output.info());
  }
  if (positions.size() != 1)
    refuse(text("gives {}; name the class scores with the option `outputs`", describe_tensors(infos)));
  return positions[0];
}

SoundModel::Activation SoundModel::choose_activation(const std::string& layout) {
  if (layout == "scores") return Activation::none;
  if (layout == "logits") return Activation::softmax;
  if (layout == "multi-label") return Activation::sigmoid;
  if (!layout.empty())
    fail(ErrorCategory::invalid_argument, "sound has no layout '{}'; it has scores, logits, multi-label", layout);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the probe must be the same each time.
  std::vector<float> noise(window);
  for (const float loudness : {0.001f, 0.3f}) {
    std::ranges::generate(noise, [&] { return std::uniform_real_distribution(-loudness, loudness)(random); });
    const std::vector<float> scores = raw_scores(noise);
    if (!holds_scores(Range::of(scores)))
      return window == birdnet_samples || scores.size() == 1 ? Activation::sigmoid : Activation::softmax;
  }
  return Activation::none;
}

std::vector<float> SoundModel::raw_scores(std::span<const float> samples) {
  const std::vector<float> computed = features_ ? (*features_)(samples) : std::vector<float>();
  const std::span<const float> values = features_ ? computed : samples;
  const Tensor input = engine.input(0);
  switch (input.dtype()) {
    case DType::int8: store_quantized<int8_t>(values, input); break;
    case DType::uint8: store_quantized<uint8_t>(values, input); break;
    case DType::int16: store_quantized<int16_t>(values, input); break;
    default: input.copy_from(values);
  }
  engine.run();
  if (labels_.count() == 0) return {};
  const std::vector<float> rows = dequantize(engine.output(output_));
  std::vector<float> scores(labels_.count());
  const float share = static_cast<float>(scores.size()) / static_cast<float>(rows.size());
  for (size_t at = 0; at < rows.size(); ++at) scores[at % scores.size()] += rows[at] * share;
  return scores;
}

std::vector<Classification> SoundModel::classify(std::span<const float> samples) {
  std::vector<float> scores = raw_scores(samples);
  if (activation_ == Activation::softmax) softmax(scores);
  for (float& score : scores) score = activation_ == Activation::sigmoid ? sigmoid(score) : checked_score(score);
  return best_classes(scores, labels_, threshold_, top_);
}

}  // namespace vision

bool takes_waveform(const Model& model) {
  const std::vector<TensorInfo> inputs = model.inputs();
  if (inputs.empty() || inputs[0].dtype == DType::string || inputs[0].shape.rank() == 0 || inputs[0].shape.rank() > 3)
    return false;
  const Shape& shape = inputs[0].shape;
  return std::ranges::count(shape, 1) >= shape.rank() - 1 && (shape.rank() == 1 || shape.elements() > 1);
}

}  // namespace junco
