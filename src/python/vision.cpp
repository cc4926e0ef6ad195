// Binds the vision tasks for python/junco/_task.py. `vision::TaskRunner` schedules every run. Its stages and jobs take
// the GIL, so any call that may wait for them releases it first.

#include "junco/error.h"
#include "python/jobs.h"
#include "python/results.h"
#include "python/shared_engine.h"
#include "python/task_options.h"
#include "vision/decoders/registry.h"
#include "vision/task_runner.h"

namespace junco {
namespace {

using TransformFields = std::tuple<SizeFields, RegionFields, SizeFields, RegionFields>;

using junco::to_python;
using vision::TaskRunner;

nb::tuple to_python(const Transform& transform) {
  const auto& [source, crop, tensor, placed] = transform;
  return nb::make_tuple(to_python(source), to_python(crop), to_python(tensor), to_python(placed));
}

Transform transform_from(const TransformFields& fields) {
  const auto& [source, crop, tensor, placed] = fields;
  const Transform transform{size_from(source), region_from(crop), size_from(tensor), region_from(placed)};
  transform.check();
  return transform;
}

nb::tuple finding_fields(const Finding& finding) {
  return nb::make_tuple(finding.topic, decoded(finding.value), finding.assumed);
}

/// A tensor that borrows an array's memory.
Tensor view_of(const TensorInfo& info, const void* data) {
  return {info, {std::shared_ptr<void>(), static_cast<std::byte*>(const_cast<void*>(data))}};
}

/// Lets Python's signal handlers run during a wait, so that Ctrl-C ends it.
bool check_signals(Milliseconds /*stalled*/) {
  return with_gil([] { return PyErr_CheckSignals() == 0 ? false : throw nb::python_error(); });
}

/// The native half of a Python task. Other Python threads can reach its engine, so each use takes the engine's lock.
class PythonTask : public TaskBase {
 public:
  /// `kind` is the command of a ready-made task, or empty for a task without a decoder.
  PythonTask(const std::string& kind, const Model& model, const TaskOptions& options)
      : TaskBase(model, options), shared_engine_({std::shared_ptr<void>(), &engine()}) {
    if (!kind.empty()) decoder_ = vision::make_decoder(context(), kind);
  }

  using TaskBase::lay_out;
  using TaskBase::runner;

  SharedEngine& shared_engine() { return shared_engine_; }

  /// If `prepare` is None, the default stage runs with `aspect` and `uses_tensor`, without taking the GIL.
  nb::tuple run(nb::handle image, const nb::tuple& stages, int aspect, bool uses_tensor, const std::stop_source& stop,
                bool profile) {
    const nb::object set_up = stages[0], prepare = stages[1], decode = stages[2];
    const Image view = prepare.is_none() ? image_from(image) : Image{};
    Transform native_transform;
    nb::object transform;
    nb::object result;
    const auto prepare_stage = [&] {
      if (!prepare.is_none()) return with_gil([&] { transform = prepare(image); });
      const std::lock_guard lock(*shared_engine_.mutex());
      uses_image_tensor_ = uses_tensor;
      set_aspect(static_cast<Aspect>(aspect));
      native_transform = TaskBase::prepare(view);
    };
    const auto infer_stage = [&](const std::stop_token& token) {
      const std::lock_guard lock(*shared_engine_.mutex());
      return vision::infer(engine(), profile, token);
    };
    const auto decode_stage = [&] {
      if (prepare.is_none()) transform = to_python(native_transform);
      result = decode(transform);
    };
    const Timing timing = without_gil([&] {
      runner().run({[&] { with_gil([&] { set_up(); }); }, prepare_stage, infer_stage, [&] { with_gil(decode_stage); }},
                   stop.get_token(), check_signals);
      return last_timing();
    });
    const nb::list steps = list_of(timing.steps, step_fields);
    return nb::make_tuple(result, timing.prepare.count(), timing.infer.count(), timing.decode.count(), steps);
  }

  void convert_into(nb::handle image, const TransformFields& transform,
                    const nb::ndarray<uint8_t, nb::c_contig>& target, bool uses_tensor) {
    const Image view = image_from(image);
    shared_engine_.with([&](Engine& engine) {
      const TensorInfo info = engine.input(image_input().position).info();
      if (target.size() != info.byte_size())
        throw Error(ErrorCategory::invalid_argument, "the tensor must have the type and shape of the image input");
      uses_image_tensor_ = uses_tensor;
      convert_pixels(view, transform_from(transform), view_of(info, target.data()));
    });
  }

  nb::object decode(const TransformFields& transform) {
    const auto apply = [&](const auto& decoder) -> nb::object {
      return to_python(
          shared_engine_.with([&](Engine& /*engine*/) { return decoder(outputs(), transform_from(transform)); }));
    };
    return std::visit(apply, decoder_);
  }

  /// `may_overfill` is asked, with the seconds for which the current job has stalled, whether to stop waiting for room.
  void enqueue_call(nb::handle function, size_t bytes, const std::stop_source& stop, nb::handle may_overfill) {
    const std::shared_ptr<PyObject> owned(function.inc_ref().ptr(),
                                          [](PyObject* f) { with_gil([&] { Py_DECREF(f); }); });
    const auto poll = [&](Milliseconds stalled) {
      return check_signals(stalled) || with_gil([&] { return may_overfill(stalled.count() / 1000).is(Py_True); });
    };
    const auto call = [owned](const Image& /*image*/) { with_gil([&] { nb::handle(owned.get())(); }); };
    without_gil([&] { runner().enqueue({call, stop.get_token(), {}, bytes}, TaskRunner::Worker::external, poll); });
  }

 private:
  bool uses_image_tensor() const override { return uses_image_tensor_; }

  SharedEngine shared_engine_;
  vision::AnyDecoder decoder_;
  bool uses_image_tensor_ = true;
};

nb::object dequantize_array(const std::string& name, const std::string& type,
                            const nb::ndarray<nb::ro, nb::c_contig>& array, const std::vector<float>& scales,
                            const std::vector<int32_t>& zero_points, int axis) {
  const Shape shape(std::vector(array.shape_ptr(), array.shape_ptr() + array.ndim()));
  TensorInfo info{name, -1, DType::unknown, shape, {}, {scales, zero_points, axis}};
  for (int dtype = 0; dtype < static_cast<int>(DType::unknown); ++dtype) {
    if (name_of(static_cast<DType>(dtype)) == type) info.dtype = static_cast<DType>(dtype);
  }
  const bool has_axis = scales.size() < 2 || (axis >= 0 && axis < info.shape.rank());
  if (info.byte_size() != array.nbytes() || scales.size() != zero_points.size() || !has_axis)
    throw Error(ErrorCategory::invalid_argument, "the type or quantisation of '" + name + "' does not fit its array");
  return array_of(without_gil([&] { return dequantize(view_of(info, array.data())); }));
}

void bind_tasks(nb::module_& module) {
  nb::class_<std::stop_source>(module, "Stop").def(nb::init()).def("request", [](std::stop_source& stop) {
    without_gil([&] { stop.request_stop(); });
  });
  nb::class_<PythonTask>(module, "Task", nb::is_weak_referenceable())
      .def("__init__",
           [](PythonTask* self, const std::string& kind, const Model& model, const nb::dict& given) {
             const TaskOptions options = options_from(given);
             without_gil([&] { new (self) PythonTask(kind, model, options); });
           })
      .def("engine", &PythonTask::shared_engine, nb::rv_policy::reference_internal)
      .def("aspect", [](const PythonTask& self) { return static_cast<int>(self.aspect()); })
      .def("findings", [](const PythonTask& self) { return list_of(self.findings(), finding_fields); })
      .def("check_pixels", [](const PythonTask& self) { self.check_pixels(); })
      .def("image_input",
           [](const PythonTask& self) {
             const ImageInput& input = self.image_input();
             return nb::make_tuple(input.position, input.size.width, input.size.height, input.channels,
                                   input.channels_first);
           })
      .def("lay_out",
           [](const PythonTask& self, nb::handle image, int aspect) {
             return to_python(self.lay_out(image_from(image), static_cast<Aspect>(aspect)));
           })
      .def("convert_pixels", &PythonTask::convert_into)
      .def("decode", &PythonTask::decode)
      .def("run", &PythonTask::run)
      .def("enqueue", &PythonTask::enqueue_call)
      .def("serve", [](PythonTask& self) { without_gil([&] { self.runner().serve(); }); })
      .def("close", [](PythonTask& self) { return without_gil([&] { return self.runner().close(check_signals); }); })
      .def("is_closed", [](PythonTask& self) { return self.runner().is_closed(); })
      .def("check_open", [](PythonTask& self) { self.runner().check_open(); });
  module.def("dequantize", dequantize_array);
  module.def("point_to_source", [](const TransformFields& transform, float x, float y) {
    const Point point = transform_from(transform).to_source(Point{x, y});
    return std::pair(point.x, point.y);
  });
  module.def("box_to_source", [](const TransformFields& transform, const std::array<float, 4>& box) {
    return to_python(transform_from(transform).to_source(Box{box[0], box[1], box[2], box[3]}));
  });
}

}  // namespace
}  // namespace junco

NB_MODULE(_vision, module) {  // NOLINT: the macro's own code.
  // It registers the model's and the engine's types, and the translation of errors.
  nb::module_::import_("junco._junco");
  junco::bind_tasks(module);
  junco::bind_media(module);
  junco::bind_tracking(module);
  junco::bind_landmarks(module);
  junco::bind_sound(module);
  junco::bind_datasets(module);
}
