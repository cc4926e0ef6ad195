#include "vision/audio/mel_features.h"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace junco::vision {
namespace {

using std::numbers::pi;

constexpr int fft_length = 512;
constexpr int fft_bins = fft_length / 2 + 1;

double mel_of(double hertz) { return 1127 * std::log1p(hertz / 700); }

std::vector<float> matrix_times(const std::vector<float>& matrix, const std::vector<float>& vector) {
  std::vector<float> product(matrix.size() / vector.size());
  for (size_t row = 0; row < product.size(); ++row)
    product[row] = std::inner_product(vector.begin(), vector.end(), &matrix[row * vector.size()], 0.0f);
  return product;
}

}  // namespace

MelFeatures::MelFeatures(const MelRecipe& recipe) : recipe_(recipe) {
  for (int at = 0; at < recipe.frame_length; ++at)
    hann_.push_back(static_cast<float>(0.5 - 0.5 * std::cos(2 * pi * at / recipe.frame_length)));
  for (int at = 0; at < fft_length / 2; ++at) twiddles_.push_back(std::polar(1.0, -2 * pi * at / fft_length));
  const double spacing = (mel_of(recipe.high_hertz) - mel_of(recipe.low_hertz)) / (recipe.bands + 1);
  for (int band = 0; band < recipe.bands; ++band) {
    const double peak = mel_of(recipe.low_hertz) + (band + 1) * spacing;
    for (int bin = 0; bin < fft_bins; ++bin) {
      const double mel = mel_of(static_cast<double>(bin) * mel_sample_rate / fft_length);
      mel_weights_.push_back(static_cast<float>(std::max(1 - std::abs(mel - peak) / spacing, 0.0)));
    }
  }
  for (int order = 0; order < recipe.cepstra; ++order) {
    for (int band = 0; band < recipe.bands; ++band)
      dct_.push_back(
          static_cast<float>(std::sqrt(2.0 / recipe.bands) * std::cos(pi * order * (band + 0.5) / recipe.bands)));
  }
}

/// Stockham's radix-2 FFT, which needs no bit reversal.
std::vector<float> MelFeatures::magnitudes(std::span<const float> frame, float gain) const {
  std::vector<std::complex<double>> values(fft_length);
  std::vector<std::complex<double>> next(fft_length);
  for (size_t at = 0; at < hann_.size(); ++at) values[at] = frame[at] * hann_[at] * gain;
  for (int stride = 1; stride < fft_length; stride *= 2) {
    for (int at = 0; at < fft_length / 2; ++at) {
      const int group = at - at % stride;
      const std::complex<double> a = values[at];
      const std::complex<double> b = values[at + fft_length / 2];
      next[at + group] = a + b;
      next[at + group + stride] = (a - b) * twiddles_[group];
    }
    values.swap(next);
  }
  std::vector<float> result(fft_bins);
  for (int bin = 0; bin < fft_bins; ++bin) result[bin] = static_cast<float>(std::sqrt(std::norm(values[bin])));
  return result;
}

std::vector<float> MelFeatures::operator()(std::span<const float> samples) const {
  const float highest = std::ranges::max(samples);
  const float gain = recipe_.normalizes && std::isnormal(highest) && highest > 0 ? 1 / highest : 1;
  std::vector<float> features;
  for (int frame = 0; frame < recipe_.frames; ++frame) {
    std::vector<float> row =
        matrix_times(mel_weights_, magnitudes(samples.subspan(size_t{1} * frame * recipe_.frame_step), gain));
    for (float& band : row) band = std::log(band + recipe_.log_offset);
    if (recipe_.cepstra > 0) row = matrix_times(dct_, row);
    features.insert(features.end(), row.begin(), row.end());
  }
  return features;
}

}  // namespace junco::vision
