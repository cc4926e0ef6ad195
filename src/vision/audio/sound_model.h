#pragma once

#include "junco/audio.h"
#include "vision/audio/mel_features.h"
#include "vision/metadata/labels.h"

namespace junco::vision {

/// Works out what a sound model takes and gives, and classifies one window.
class SoundModel {
 public:
  SoundModel(const Model& model, const TaskOptions& options, const AudioOptions& audio);

  /// Takes exactly `window` samples.
  std::vector<Classification> classify(std::span<const float> samples);

  Engine engine;
  int sample_rate = 0;
  int64_t window = 0;

 private:
  enum class Activation { none, softmax, sigmoid };

  [[noreturn]] void refuse(const std::string& cause) const;
  void choose_features(const AudioOptions& audio, bool is_yamnet);
  size_t choose_output(const TaskOptions& options, const std::optional<LabelFile>& names) const;
  Activation choose_activation(const std::string& layout);

  /// The mean of the output's rows, for models that cut a window into several patches.
  std::vector<float> raw_scores(std::span<const float> samples);

  std::optional<MelFeatures> features_;
  size_t output_ = 0;
  Activation activation_ = Activation::none;
  Labels labels_ = Labels();
  float threshold_;
  size_t top_;
};

}  // namespace junco::vision
