// Classifies sound, window by window.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/reporter.h"
#include "cli/results.h"
#include "platform/file.h"

namespace junco::cli {
namespace {

bool has_sound_extension(const std::filesystem::path& path) {
  constexpr std::array extensions{".wav", ".mp3", ".flac", ".ogg",  ".oga", ".opus",
                                  ".m4a", ".aac", ".aif",  ".aiff", ".wma", ".amr"};
  return std::ranges::any_of(extensions, [&](const char* known) { return has_extension(path, known); });
}

/// The source itself or, for a folder, the sound and video files in it and below it.
std::vector<std::string> sound_sources(const std::string& source) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(source, ignored)) return {source};
  std::vector<std::string> files;
  for (auto entry = std::filesystem::recursive_directory_iterator(source); entry != std::filesystem::end(entry);
       ++entry) {
    const std::filesystem::path& path = entry->path();
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored) && (has_sound_extension(path) || has_video_extension(path))) {
      files.push_back(path);
    }
  }
  if (files.empty()) refuse(source + " holds no sound or video files");
  std::ranges::sort(files);
  return files;
}

class SoundJob {
 public:
  SoundJob(const Model& model, const CommonOptions& common, const TaskArguments& arguments)
      : classifier_(model, task_options(common, arguments), arguments.audio),
        arguments_(arguments),
        printer_(common, arguments) {
    if (!arguments.draw.empty() || !arguments.trace.empty() || arguments.region)
      refuse("--draw, --trace and --region are for pictures, not for sound");
    warn_of_fallback(classifier_.engine(), common.engine);
  }

  int run() {
    std::vector<std::string> sources;
    for (const std::string& input : arguments_.inputs)
      reporter_.attempt([&] { std::ranges::move(sound_sources(input), std::back_inserter(sources)); });
    Reporter::start();
    const double share = 1 / static_cast<double>(sources.size());
    for (size_t index = 0; index < sources.size() && !reporter_.must_stop(); ++index) {
      is_live_ = false;
      reporter_.attempt([&] { listen(sources[index], static_cast<double>(index) * share, share); });
      // What a failed source left must not begin the next one.
      classifier_.finish();
    }
    return reporter_.exit_status(is_live_);
  }

 private:
  void listen(const std::string& source, double done, double share) {
    const auto reader = AudioReader::open(source, classifier_.sample_rate(), [this] { return reporter_.must_stop(); });
    is_live_ = reader->is_live();
    int64_t count = 0;
    const auto print = [&](const std::vector<SoundWindow>& windows) {
      for (const SoundWindow& window : windows) {
        if (count++ >= arguments_.frames) return;
        reporter_.print([&] { printer_.print({source, {}, window.seconds}, window.classes); });
        const double duration = reader->duration_seconds();
        if (duration > 0) reporter_.progress.show(done + share * std::min(window.seconds / duration, 1.0));
      }
    };
    for (std::optional<std::vector<float>> samples; count < arguments_.frames && (samples = reader->next());)
      print(classifier_.feed(*samples));
    if (!reporter_.must_stop()) print(classifier_.finish());
    if (const int64_t damaged = reader->damaged_packets(); damaged > 0)
      reporter_.report(fmt::format("{}: skipped {} damaged packet{}", source, damaged, damaged == 1 ? "" : "s"));
  }

  AudioClassifier classifier_;
  const TaskArguments& arguments_;
  ResultPrinter printer_;
  Reporter reporter_;
  bool is_live_ = false;
};

}  // namespace

int classify(const CommonOptions& common, const TaskArguments& arguments) {
  const Model model = load_model(common);
  const AudioOptions& audio = arguments.audio;
  const auto is_sound = [](const std::string& input) { return has_sound_extension(input) || is_microphone(input); };
  const bool may_be_sound = takes_waveform(model) && std::ranges::none_of(arguments.inputs, has_image_extension);
  if (may_be_sound || std::ranges::all_of(arguments.inputs, is_sound) || audio.sample_rate != 0 ||
      audio.hop_seconds != 0 || !audio.features.empty())
    return SoundJob(model, common, arguments).run();
  return classify_pictures(model, common, arguments);
}

}  // namespace junco::cli
