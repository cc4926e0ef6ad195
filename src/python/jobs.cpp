#include "python/jobs.h"

#include "junco/junco.h"
#include "python/convert.h"
#include "python/interruptible_wait.h"
#include "python/results.h"
#include "python/task_options.h"

namespace junco {
namespace {

using Samples = nb::ndarray<const float, nb::ndim<1>, nb::c_contig>;

std::vector<Detection> plain_detections_from(const nb::list& rows) {
  std::vector<Detection> detections;
  for (const nb::handle found : rows) detections.push_back(plain_detection_from(found));
  return detections;
}

nb::list window_fields(const std::vector<SoundWindow>& windows) {
  return list_of(windows,
                 [](const SoundWindow& window) { return nb::make_tuple(window.seconds, to_python(window.classes)); });
}

class PythonAudioReader {
 public:
  PythonAudioReader(const nb::bytes& source, int sample_rate) {
    const std::string name(source.c_str(), source.size());
    reader_ = wait_.wait_for(
        [&] { return AudioReader::open(name, sample_rate, [this] { return wait_.has_handler_raised(); }); });
  }

  AudioReader* operator->() { return reader_.get(); }

  nb::object next() {
    std::optional<std::vector<float>> samples = wait_.wait_for([&] { return reader_->next(); });
    return samples ? array_of(*std::move(samples)) : nb::none();
  }

 private:
  InterruptibleWait wait_;
  std::unique_ptr<AudioReader> reader_;
};

nb::dict accuracy_fields(const Accuracy& accuracy) {
  nb::dict fields;
  for (const auto& [name, value] : {std::pair("top1", accuracy.top1),
                                    {"top5", accuracy.top5},
                                    {"map50", accuracy.map50},
                                    {"map50_95", accuracy.map50_95}}) {
    if (value) fields[name] = *value;
  }
  return fields;
}

}  // namespace

// These two keep the GIL, which makes threads take turns.
void bind_tracking(nb::module_& module) {
  nb::class_<Tracker>(module, "Tracker")
      .def("__init__",
           [](Tracker* self, float threshold, float low_threshold, int lost_frames, int trail_length) {
             new (self) Tracker({threshold, low_threshold, lost_frames, trail_length});
           })
      .def("update", [](Tracker& self, const nb::list& rows) {
        // The tracker ignores classes, so the id can carry each detection's position in the list.
        std::vector<Detection> detections = plain_detections_from(rows);
        for (int position = 0; Detection & found : detections) found.id = position++;
        return list_of(self.update(std::move(detections)), [](const Detection& found) {
          return nb::make_tuple(found.id, found.track, to_python(found.trail));
        });
      });
  nb::class_<Counter>(module, "Counter")
      .def("__init__", [](Counter* self, nb::handle points) { new (self) Counter(points_from(points)); })
      .def("update", [](Counter& self, const nb::list& rows) { self.update(plain_detections_from(rows)); })
      .def("by_label", [](const Counter& self) {
        return list_of(self.by_label(), [](const auto& entry) {
          return nb::make_tuple(decoded(entry.first), entry.second.entered, entry.second.left, entry.second.inside);
        });
      });
}

void bind_landmarks(nb::module_& module) {
  nb::class_<Landmarker>(module, "Landmarker")
      .def("__init__",
           [](Landmarker* self, const std::filesystem::path& path, const nb::dict& given) {
             const TaskOptions options = options_from(given);
             without_gil([&] { new (self) Landmarker(path, options); });
           })
      .def("__init__",
           [](Landmarker* self, const Model& first, const Model& second, const nb::dict& given) {
             const TaskOptions options = options_from(given);
             without_gil([&] { new (self) Landmarker(first, second, options); });
           })
      .def("run",
           [](Landmarker& self, nb::handle image, bool follows) {
             const Image view = image_from(image);
             return to_python(without_gil([&] { return follows ? self.follow(view) : self.run(view); }));
           })
      .def("reset", [](Landmarker& self) { without_gil([&] { self.reset(); }); });
}

// python/junco/_audio.py ensures that one thread at a time uses each of these.
void bind_sound(nb::module_& module) {
  nb::class_<AudioClassifier>(module, "AudioClassifier")
      .def("__init__",
           [](AudioClassifier* self, const Model& model, const nb::dict& given, int sample_rate, double hop,
              const std::string& features) {
             const TaskOptions options = options_from(given);
             without_gil([&] { new (self) AudioClassifier(model, options, {sample_rate, hop, features}); });
           })
      .def("sample_rate", &AudioClassifier::sample_rate)
      .def("window_seconds", &AudioClassifier::window_seconds)
      .def("feed",
           [](AudioClassifier& self, const Samples& samples) {
             return window_fields(without_gil([&] { return self.feed({samples.data(), samples.size()}); }));
           })
      .def("finish", [](AudioClassifier& self) { return window_fields(without_gil([&] { return self.finish(); })); });
  nb::class_<PythonAudioReader>(module, "AudioReader")
      .def(nb::init<const nb::bytes&, int>())
      .def("next", &PythonAudioReader::next)
      .def("is_live", [](PythonAudioReader& reader) { return reader->is_live(); })
      .def("damaged_packets", [](PythonAudioReader& reader) { return reader->damaged_packets(); });
  module.def("resample", [](const Samples& samples, int from_rate, int to_rate) {
    return array_of(without_gil([&] { return resample({samples.data(), samples.size()}, from_rate, to_rate); }));
  });
}

void bind_datasets(nb::module_& module) {
  module.def("evaluate",
             [](const Model& model, const std::filesystem::path& dataset, const nb::dict& given, nb::handle progress) {
               const TaskOptions options = options_from(given);
               const Evaluation result =
                   without_gil([&] { return evaluate(model, dataset, options, progress_through(progress)); });
               const auto class_fields = [](const Evaluation::Class& own) {
                 return nb::make_tuple(decoded(own.label), own.count, accuracy_fields(own.accuracy));
               };
               const auto trial_fields = [](const Evaluation::Trial& own) {
                 return nb::make_tuple(own.pixels, accuracy_fields(own.accuracy));
               };
               return nb::make_tuple(result.images, accuracy_fields(result.accuracy), result.time.count(),
                                     result.threads, result.model_bytes, list_of(result.classes, class_fields),
                                     list_of(result.trials, trial_fields));
             });
  module.def("quantize_on_pictures", [](const Model& model, const std::filesystem::path& folder,
                                        const nb::dict& conversion, const nb::dict& given, size_t max_pictures) {
    const TaskOptions task = options_from(given);
    return PythonConversion(conversion).run([&](const ConvertOptions& options) {
      return quantize_on_pictures(model, folder, options, task, max_pictures);
    });
  });
  module.def("add_metadata", [](const Model& model, const nb::dict& given) {
    const TaskOptions options = options_from(given);
    const std::vector<uint8_t> file = without_gil([&] { return add_metadata(model, options); });
    return nb::bytes(file.data(), file.size());
  });
}

}  // namespace junco
