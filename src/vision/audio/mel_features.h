#pragma once

// The spectrograms that some sound models take in place of samples, as TensorFlow's `tf.signal` computes them.

#include <array>
#include <complex>
#include <span>
#include <string_view>
#include <vector>

namespace junco::vision {

struct MelRecipe {
  constexpr int64_t window_samples() const { return frame_length + int64_t{frames - 1} * frame_step; }
  int columns() const { return cepstra > 0 ? cepstra : bands; }

  std::string_view name;
  int frames;
  int frame_length;
  int frame_step;
  int bands;
  float low_hertz;
  float high_hertz;
  float log_offset;
  int cepstra;      ///< How many MFCCs to keep; 0 for the log-mel bands themselves.
  bool normalizes;  ///< Whether a window is first divided by its highest sample.
};

constexpr int mel_sample_rate = 16000;
constexpr MelRecipe yamnet_features{"yamnet", 96, 400, 160, 64, 125, 7500, 1e-3f, 0, false};
inline constexpr std::array mel_recipes{yamnet_features,
                                        MelRecipe{"mlperf-tiny", 49, 480, 320, 40, 20, 4000, 1e-6f, 10, true}};

class MelFeatures {
 public:
  explicit MelFeatures(const MelRecipe& recipe);

  /// Frame by frame, for at least `window_samples()` samples.
  std::vector<float> operator()(std::span<const float> samples) const;

 private:
  std::vector<float> magnitudes(std::span<const float> frame, float gain) const;

  MelRecipe recipe_;
  std::vector<float> hann_;
  std::vector<std::complex<double>> twiddles_;
  std::vector<float> mel_weights_;  // Band by band.
  std::vector<float> dct_;
};

}  // namespace junco::vision
