#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "junco/tensor.h"

namespace junco {

/// Errors are relative L2 distances from the float model, on some of the calibration samples.
struct QuantizationReport {
  struct Layer {
    std::string name;  ///< Of its output tensor.
    std::string op;    ///< As in "node 12 (CONV_2D)".
    float error = 0;
    float added = 0;  ///< How much larger `error` is than that of any of its inputs.
  };

  size_t samples = 0;
  std::vector<Layer> layers;                           ///< Those that add most error first.
  std::vector<std::pair<std::string, float>> outputs;  ///< Each output's name and error.
  std::map<std::string, int> float_ops;                ///< The ops that have no integer kernel, and how many of each.
};

/// Full-integer quantisation: int8 activations, and int8 weights with a scale for each channel.
struct QuantizeOptions {
  /// The calibration data: an array for each input, whose first axis counts the samples. With one input, the array's
  /// name does not matter.
  std::map<std::string, Tensor> arrays = {};

  /// Alternatively, a function that writes a sample into the inputs. It is called a few times for each sample.
  size_t samples = 0;
  std::function<void(size_t sample, const std::vector<Tensor>& inputs)> fill = {};

  DType input_type = DType::float32;  ///< These two are float32, int8 or uint8.
  DType output_type = DType::float32;

  /// A detector's one table becomes several outputs, so that boxes and scores get a scale each. This joins them again
  /// after they are dequantised, which takes one float op.
  bool join_outputs = false;

  std::function<void(double fraction)> on_progress = {};  ///< It may throw, to stop the work.
  std::function<void(const QuantizationReport&)> on_report = {};
};

/// For `Model::to_tflite`.
struct ConvertOptions {
  std::string signature = {};                ///< The one entry point to write; all of them when empty.
  std::map<std::string, Shape> shapes = {};  ///< Input shapes, by name, which override the file's.
  DType weights = DType::float32;            ///< What to store float weights as: float32, float16 or int8.

  /// Called with the reason when a signature other than the main one cannot be written, which is then left out.
  /// If it is not set, such a signature is an error.
  std::function<void(const std::string&)> on_lost_signature = {};

  /// Unless it is 0, fully connected layers get int4 weights, with a scale for each block of this many. It is a
  /// multiple of 32. `weights` applies to the other layers.
  int int4_block = 0;

  std::optional<QuantizeOptions> quantize = {};  ///< For the main signature, or for `signature`.
};

}  // namespace junco
