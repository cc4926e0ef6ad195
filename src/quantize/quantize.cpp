#include "quantize/quantize.h"

#include "base/fail.h"
#include "formats/tflite/int8_weights.h"
#include "graph/builder.h"
#include "ops/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/convert.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "quantize/op_rules.h"

namespace junco::quantize {
namespace {

/// Zero is exact in it.
ElementType int8_spanning(RealRange range) {
  constexpr float least_scale = 1e-8f;
  // What was always 0 gets an ordinary scale, since kernels limit the ratios of their operands' scales.
  const float scale = std::max((range.high > range.low ? range.high - range.low : 1) / 255, least_scale);
  return {DType::int8, {{scale}, {round_and_clamp(-range.low / scale, INT8_MIN, {INT8_MIN, INT8_MAX})}}};
}

/// The same numbers as `dtype`, which is float32, int8 or uint8.
ElementType as_port(ElementType type, DType dtype) {
  if (dtype == DType::float32) return {};
  if (dtype == DType::uint8) type.quantization.zero_points[0] -= INT8_MIN;
  type.dtype = dtype;
  return type;
}

std::span<const float> floats_of(const Value& constant) {
  return {constant.data<float>(), static_cast<size_t>(constant.shape.elements())};
}

/// The range that each value should have, if its op lets it.
std::map<ValueId, RealRange> choose_ranges(const Graph& graph, const std::set<ValueId>& joins,
                                           const Calibration& calibration, double clipping_weight) {
  // Outliers are left out only where a later layer averages the harm away.
  std::set<ValueId> before_layers;
  std::map<ValueId, RealRange> ranges;
  const std::vector<int> uses = count_uses(graph);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->outputs.empty()) continue;
    const ValueId output = node->output();
    const Rule rule = joins.contains(output) ? Rule::stays_float : rule_for(graph, *node);
    for (const ValueId id : node->outputs) {
      if (!calibration.contains(id)) continue;
      const Statistics& seen = calibration.at(id);
      ranges.try_emplace(id, before_layers.contains(id) ? seen.best_range(clipping_weight) : seen.extremes());
    }
    for (const ValueId id : node->inputs) {
      if (rule == Rule::weighted || before_layers.contains(output)) before_layers.insert(id);
      if (!calibration.contains(id)) continue;
      // A value that is only passed on is made with the next one's scale, and so rounded once.
      if (uses[id] == 1 && (rule == Rule::selects || rule == Rule::merges || is_fusable_relu(*node)))
        ranges[id] = ranges.at(output);
    }
  }
  for (const ValueId id : graph.inputs) {
    if (calibration.contains(id)) ranges[id] = calibration.at(id).extremes();
  }
  return ranges;
}

class Quantizer {
 public:
  Quantizer(const EntryPoint& source, const std::set<ValueId>& joins, const Calibration& calibration,
            double clipping_weight)
      : source_(source.graph),
        joins_(joins),
        calibration_(calibration),
        ranges_(choose_ranges(source_, joins, calibration, clipping_weight)),
        result_{source},
        graph_(result_.entry.graph),
        builder_(graph_) {
    graph_.nodes.clear();
  }

  Quantized run(const QuantizeOptions& options) && {
    for (const ValueId id : graph_.inputs) {
      if (!ranges_.contains(id) || options.input_type == DType::float32) continue;
      const ElementType type = int8_spanning(ranges_.at(id));
      graph_[id].type = as_port(type, options.input_type);
      integers_[id] = converted(id, type);
    }
    for (const Node& node : source_.nodes) {
      builder_.set_origin(node.origin);
      const bool is_join = !node.outputs.empty() && joins_.contains(node.output());
      const Rule rule = is_join ? Rule::stays_float : rule_for(source_, node);
      rule == Rule::stays_float ? copy(node) : quantize(node, rule);
    }
    builder_.set_origin({.name = "output"});
    for (ValueId& id : graph_.outputs) {
      if (!source_[id].type.is_float()) continue;
      if (options.output_type == DType::float32) {
        id = as_float(id);
      } else {
        id = as_integers(id);
        id = converted(id, as_port(graph_[id].type, options.output_type));
      }
    }
    return std::move(result_);
  }

 private:
  /// A new value that stands for `id`. It takes over the name, unless an input or an output has that.
  ValueId add_for(ValueId id, Value value) {
    const ValueId added = graph_.add(std::move(value));
    std::vector<std::string>& names = result_.entry.names.tensors;
    names.resize(graph_.values.size());
    const bool is_port = std::ranges::count(source_.inputs, id) + std::ranges::count(source_.outputs, id) > 0;
    if (!names[id].empty()) names[added] = is_port ? names[id] + "_int8" : std::exchange(names[id], "");
    return added;
  }

  ValueId converted(ValueId id, const ElementType& type) {
    if (graph_[id].type == type) return id;
    const ValueId result = builder_.emit(Convert(), {id}, type);
    graph_[result].shape = graph_[id].shape;
    return result;
  }

  ValueId as_float(ValueId id) {
    if (id == no_value || !integers_.contains(id) || floats_.contains(id))
      return floats_.contains(id) ? floats_.at(id) : id;
    return floats_[id] = converted(integers_.at(id), {});
  }

  /// In any int8 type, unless one is given.
  ValueId as_integers(ValueId id, const std::optional<ElementType>& type = {}) {
    if (const Value& value = source_[id]; value.constant) {
      // A mask may hold an infinity, or the lowest float.
      constexpr float largest = 1e30f;
      RealRange range{0, 0};
      for (const float x : floats_of(value))
        range = {std::min(range.low, std::max(x, -largest)), std::max(range.high, std::min(x, largest))};
      const ElementType own = type.value_or(int8_spanning(range));
      std::vector<int32_t> stored;
      for (const float x : floats_of(value))
        stored.push_back(
            round_and_clamp(x / own.quantization.scale(), own.quantization.zero_point(), {INT8_MIN, INT8_MAX}));
      return add_for(id, constant_of(own, value.shape, stored.data()));
    }
    if (!integers_.contains(id)) {
      floats_[id] = id;
      integers_[id] = converted(id, int8_spanning(ranges_.at(id)));
    }
    return type ? converted(integers_.at(id), *type) : integers_.at(id);
  }

  void copy(Node node) {
    const auto is_float = [&](ValueId id) { return id != no_value && source_[id].type.is_float(); };
    if (std::ranges::any_of(node.inputs, is_float) || std::ranges::any_of(node.outputs, is_float))
      ++result_.float_ops[node.origin.name];
    for (ValueId& id : node.inputs) id = as_float(id);
    for (const ValueId id : node.outputs) {
      if (calibration_.contains(id)) result_.counterparts[id] = id;
    }
    builder_.emit(std::move(node));
  }

  void quantize(Node node, Rule rule) {
    const ValueId output = node.output();
    std::optional<ElementType> type;
    const auto has_outputs_range = [&](ValueId id) {
      return ranges_.contains(id) && ranges_.at(id).low == ranges_.at(output).low &&
             ranges_.at(id).high == ranges_.at(output).high;
    };
    if (rule == Rule::selects || rule == Rule::averages ||
        (is_fusable_relu(node) && has_outputs_range(node.inputs[0]))) {
      const bool is_table = static_cast<bool>(source_[node.inputs[0]].constant);
      type = is_table ? int8_spanning(ranges_.at(output)) : graph_[as_integers(node.inputs[0])].type;
    } else {
      type = fixed_output(node) ? ElementType{DType::int8, *fixed_output(node)} : int8_spanning(ranges_.at(output));
    }
    if (rule == Rule::weighted) {
      quantize_weights(node);
    } else {
      for (ValueId& id : node.inputs) {
        if (id != no_value && source_[id].type.is_float())
          id = as_integers(id, rule == Rule::rescales ? std::nullopt : type);
      }
    }
    if (rule != Rule::merges && !fixed_output(node) && source_[output].type.is_float()) fit_to_inputs(node, *type);
    if (source_[output].type.is_float())
      node.outputs[0] = integers_[output] = add_for(output, {*type, source_[output].shape});
    if (calibration_.contains(output)) result_.counterparts[output] = node.output();
    builder_.emit(std::move(node));
  }

  /// Kernels refuse, or abort on, an output whose steps are far finer than those of what they compute.
  void fit_to_inputs(const Node& node, ElementType& type) const {
    constexpr float finest = 1.0f / 128;
    const auto scale_of = [&](size_t position) {
      const ValueId id = node.input(position);
      return id != no_value && !graph_[id].type.quantization.empty()
                 ? std::ranges::max(graph_[id].type.quantization.scales)
                 : 0;
    };
    if (node.as<Binary>() == nullptr && node.as<Conv>() == nullptr && node.as<MatMul>() == nullptr &&
        node.as<TransposeConv>() == nullptr)
      return;
    const Binary* binary = node.as<Binary>();
    const bool adds = binary != nullptr && (binary->kind == BinaryKind::add || binary->kind == BinaryKind::subtract);
    float& scale = type.quantization.scales[0];
    scale = std::max(scale, finest * (adds ? std::max(scale_of(0), scale_of(1)) : scale_of(0) * scale_of(1)));
  }

  void quantize_weights(Node& node) {
    const ValueId input = std::exchange(node.inputs[0], as_integers(node.inputs[0]));
    const float input_scale = graph_[node.inputs[0]].type.quantization.scale();
    const Value& weights = source_[node.inputs[1]];
    const int axis = node.as<Conv>() != nullptr && node.as<Conv>()->depthwise ? 3 : 0;
    std::vector<double> biases(weights.shape[axis]);
    const bool has_bias = node.input(2) != no_value;
    for (size_t channel = 0; has_bias && channel < biases.size(); ++channel) {
      const std::span<const float> given = floats_of(source_[node.inputs[2]]);
      biases[channel] = given[channel % given.size()];
    }
    // A channel that training has switched off has tiny weights, and its bias must still fit in 32 bits.
    std::vector<float> least_scales(biases.size());
    for (size_t channel = 0; channel < biases.size(); ++channel)
      least_scales[channel] = static_cast<float>(std::max(std::abs(biases[channel]) / input_scale * 0x1p-29, 1e-9));
    const Value stored = tflite::as_int8(weights, axis, least_scales);
    const bool corrects = node.as<TransposeConv>() == nullptr && calibration_.contains(input) &&
                          std::ranges::count(biases, 0) < std::ssize(biases);
    if (corrects) correct_biases(biases, weights, stored, calibration_.at(input), source_[input].shape.back());
    node.inputs[1] = add_for(node.inputs[1], stored);
    if (!has_bias) return;
    ElementType type{DType::int32, stored.type.quantization};
    type.quantization.axis = 0;
    for (size_t channel = 0; channel < biases.size(); ++channel)
      biases[channel] = std::round(biases[channel] / (type.quantization.scales[channel] *= input_scale));
    node.inputs[2] = add_for(node.inputs[2], constant_of(type, {std::ssize(biases)}, biases.data()));
  }

  /// Rounding the weights shifts each output's mean; this shifts it back (Nagel et al., 2019).
  static void correct_biases(std::vector<double>& biases, const Value& weights, const Value& stored,
                             const Statistics& input, int64_t input_channels) {
    const Quantization& scales = stored.type.quantization;
    const int64_t outputs = std::ssize(biases);
    const int64_t count = weights.shape.elements();
    const int64_t per_group = scales.axis == 0 ? weights.shape.back() : 1;
    const int64_t outputs_per_group = outputs / (input_channels / per_group);
    for (int64_t at = 0; at < count; ++at) {
      const int64_t output = scales.axis == 0 ? at / (count / outputs) : at % outputs;
      const float error =
          static_cast<float>(stored.data<int8_t>()[at]) * scales.scale(output) - weights.data<float>()[at];
      biases[output] -= error * input.channel_mean(output / outputs_per_group * per_group + at % per_group);
    }
  }

  const Graph& source_;
  const std::set<ValueId>& joins_;
  const Calibration& calibration_;
  std::map<ValueId, RealRange> ranges_;
  Quantized result_;
  Graph& graph_;
  GraphBuilder builder_;
  std::map<ValueId, ValueId> integers_;  // These two are by the source's ids.
  std::map<ValueId, ValueId> floats_;
};

}  // namespace

Quantized to_int8(const EntryPoint& source, const std::set<ValueId>& joins, const Calibration& calibration,
                  double clipping_weight, const QuantizeOptions& options) {
  return Quantizer(source, joins, calibration, clipping_weight).run(options);
}

}  // namespace junco::quantize
