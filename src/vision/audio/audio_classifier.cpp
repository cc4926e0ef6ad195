// Cuts sound into windows.

#include "base/fail.h"
#include "vision/audio/sound_model.h"

namespace junco {

struct AudioClassifier::State {
  struct Stream {
    std::vector<float> pending;  ///< The last samples that were fed, from the next window's start on.
    int64_t fed = 0;
    int64_t next_start = 0;
    int64_t covered = 0;  ///< The end of the last window.
  };

  std::vector<SoundWindow> advance(Stream& own, std::span<const float> samples, bool is_end) {
    if (!std::ranges::all_of(samples, [](float sample) { return std::abs(sample) <= loudest; })) {
      fail(ErrorCategory::invalid_argument, "samples must run from -1 to 1; divide 16-bit ones by 32768");
    }
    own.pending.insert(own.pending.end(), samples.begin(), samples.end());
    own.fed += std::ssize(samples);
    const int64_t first = own.fed - std::ssize(own.pending);
    if (is_end && own.fed > std::max(own.covered, own.next_start)) {
      const int64_t windows = std::max<int64_t>(own.fed - own.next_start - model.window + hop - 1, 0) / hop;
      const int64_t last_start = own.next_start + windows * hop;
      if (last_start < own.fed) own.pending.resize(last_start + model.window - first);
    }
    std::vector<SoundWindow> windows;
    for (; own.next_start + model.window <= first + std::ssize(own.pending); own.next_start += hop) {
      windows.push_back({static_cast<double>(own.next_start) / model.sample_rate,
                         model.classify(std::span(own.pending).subspan(own.next_start - first, model.window))});
      own.covered = own.next_start + model.window;
    }
    own.pending.erase(own.pending.begin(), own.pending.begin() + std::min(own.next_start, own.fed) - first);
    if (is_end) {
      own = {};
      model.engine.reset_state();
      model.engine.variables().reset();
    }
    return windows;
  }

  /// Lossy codecs and float recordings overshoot 1, but not by this much.
  static constexpr float loudest = 64;

  vision::SoundModel model;
  int64_t hop = 0;
  Stream stream = {};
};

AudioClassifier::AudioClassifier(const ModelSource& source, const TaskOptions& options, const AudioOptions& audio)
    : state_(new State{{source.model, options, audio}}) {
  const double hop = audio.hop_seconds * sample_rate();
  if (hop != 0 && !(hop >= 1 && hop < INT32_MAX))
    fail(ErrorCategory::invalid_argument, "the hop must be at least one sample long, not {} seconds",
         audio.hop_seconds);
  state_->hop = hop == 0 ? state_->model.window : std::llrint(hop);
}

AudioClassifier::AudioClassifier(AudioClassifier&&) noexcept = default;
AudioClassifier& AudioClassifier::operator=(AudioClassifier&&) noexcept = default;
AudioClassifier::~AudioClassifier() = default;

int AudioClassifier::sample_rate() const { return state_->model.sample_rate; }

double AudioClassifier::window_seconds() const { return static_cast<double>(state_->model.window) / sample_rate(); }

Engine& AudioClassifier::engine() { return state_->model.engine; }

std::vector<SoundWindow> AudioClassifier::run(std::span<const float> samples) {
  State::Stream stream;
  return state_->advance(stream, samples, true);
}

std::vector<SoundWindow> AudioClassifier::feed(std::span<const float> samples) {
  return state_->advance(state_->stream, samples, false);
}

std::vector<SoundWindow> AudioClassifier::finish() { return state_->advance(state_->stream, {}, true); }

}  // namespace junco
