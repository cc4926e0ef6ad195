#pragma once

// Sound classification. `AudioClassifier` is in the vision library; reading and resampling are in the media library.

#include "junco/results.h"
#include "junco/task.h"

namespace junco {

struct AudioOptions {
  int sample_rate = 0;        ///< That the model was trained on. With 0 it comes from its metadata or its family.
  double hop_seconds = 0;     ///< From one window's start to the next; with 0, a window's length.
  std::string features = {};  ///< For a model that takes a spectrogram: "yamnet" or "mlperf-tiny".
};

struct SoundWindow {
  double seconds = 0;  ///< Its start, since the first sample.
  std::vector<Classification> classes;
};

/// Classifies mono sound window by window. Samples run from -1 to 1, at `sample_rate()`. One thread at a time may use
/// it.
class JUNCO_API AudioClassifier {
 public:
  /// The options for pictures do not apply. `layout` is "scores", "logits" (softmax) or "multi-label" (sigmoid).
  explicit AudioClassifier(const ModelSource& source, const TaskOptions& options = {}, const AudioOptions& audio = {});
  AudioClassifier(AudioClassifier&&) noexcept;
  AudioClassifier& operator=(AudioClassifier&&) noexcept;
  ~AudioClassifier();

  int sample_rate() const;
  double window_seconds() const;
  Engine& engine();

  /// For a whole recording. Its last window is padded with silence.
  std::vector<SoundWindow> run(std::span<const float> samples);

  /// For a stream: takes its next samples, and returns the windows that they complete.
  std::vector<SoundWindow> feed(std::span<const float> samples);

  /// Ends the stream. Returns a last, padded window if some samples have not been in any.
  std::vector<SoundWindow> finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether the model's input is a row of samples, and so cannot be a picture.
JUNCO_API bool takes_waveform(const Model& model);

/// Decodes sound through FFmpeg, mixes it down to mono, and resamples it.
class JUNCO_API AudioReader {
 public:
  /// A sound or video file, a pipe, "-" for standard input, a URL, or a microphone: "mic", "alsa:NAME" or "pulse:NAME".
  /// `cancelled` is polled; once it returns true, `open` throws `cancelled` and `next` returns nothing.
  static std::unique_ptr<AudioReader> open(const std::string& source, int sample_rate,
                                           const std::function<bool()>& cancelled = {});
  virtual ~AudioReader() = default;

  /// Some more samples, or nothing at the end.
  virtual std::optional<std::vector<float>> next() = 0;

  virtual double duration_seconds() const = 0;  ///< 0 if unknown.
  virtual bool is_live() const = 0;

  /// How many damaged packets have been replaced by silence or skipped so far.
  virtual int64_t damaged_packets() const = 0;
};

JUNCO_API bool is_microphone(const std::string& source);

/// All of a source's sound.
JUNCO_API std::vector<float> read_audio(const std::string& source, int sample_rate);

JUNCO_API std::vector<float> resample(std::span<const float> samples, int from_rate, int to_rate);

}  // namespace junco
