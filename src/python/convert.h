#pragma once

// The options of a conversion, which both modules take: one converts with arrays, and the other with pictures.

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include "python/common.h"

namespace junco {

/// Lets Python's signal handlers run, and passes the fraction on unless `callback` is None. It takes the GIL.
inline std::function<void(double)> progress_through(nb::handle callback) {
  return [callback](double fraction) {
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!callback.is_none()) callback(fraction);
    });
  };
}

/// Takes the dict that python/junco/_convert.py makes, and collects what a conversion has to say.
class PythonConversion {
 public:
  explicit PythonConversion(const nb::dict& given) {
    const auto dtype_at = [&](const char* key) {
      for (const DType dtype : {DType::float32, DType::float16, DType::int8, DType::uint8}) {
        if (name_of(dtype) == nb::cast<std::string>(given[key])) return dtype;
      }
      return DType::unknown;
    };
    options_ = {nb::cast<std::string>(given["signature"]),
                {},
                dtype_at("weights"),
                [this](const std::string& loss) { losses_.push_back(loss); },
                nb::cast<int>(given["int4_block"])};
    for (const auto& [name, sizes] : nb::cast<std::map<std::string, std::vector<int64_t>>>(given["shapes"]))
      options_.shapes[name] = Shape(sizes);
    if (!nb::cast<bool>(given["quantize"])) return;
    QuantizeOptions& quantize = options_.quantize.emplace();
    quantize.input_type = dtype_at("input_type");
    quantize.output_type = dtype_at("output_type");
    quantize.join_outputs = nb::cast<bool>(given["join_outputs"]);
    quantize.on_progress = progress_through(given["progress"]);
    quantize.on_report = [this](const QuantizationReport& report) { report_ = report; };
    for (const auto& [name, array] :
         nb::cast<std::map<std::string, nb::ndarray<nb::ro, nb::c_contig>>>(given["arrays"])) {
      const DType dtype = array.dtype() == nb::dtype<float>() ? DType::float32 : DType::int64;
      const Tensor copy(dtype, Shape(std::vector(array.shape_ptr(), array.shape_ptr() + array.ndim())));
      std::memcpy(copy.bytes().data(), array.data(), std::min(array.nbytes(), copy.bytes().size()));
      quantize.arrays.emplace(name, copy);
    }
  }
  PythonConversion(const PythonConversion&) = delete;
  PythonConversion& operator=(const PythonConversion&) = delete;

  /// Returns the file that `write` makes from the options, the lost signatures, and the report's fields.
  template <typename Write>
  nb::tuple run(const Write& write) {
    const std::vector<uint8_t> file = without_gil([&] { return write(options_); });
    const auto layer_fields = [](const QuantizationReport::Layer& layer) {
      return nb::make_tuple(decoded(layer.name), decoded(layer.op), layer.error, layer.added);
    };
    const auto pair_fields = [](const auto& pair) { return nb::make_tuple(decoded(pair.first), pair.second); };
    return nb::make_tuple(
        nb::bytes(file.data(), file.size()), list_of(losses_, decoded),
        nb::make_tuple(report_.samples, list_of(report_.layers, layer_fields), list_of(report_.outputs, pair_fields),
                       list_of(report_.float_ops, pair_fields)));
  }

 private:
  ConvertOptions options_;
  std::vector<std::string> losses_;
  QuantizationReport report_;
};

}  // namespace junco
