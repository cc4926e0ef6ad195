#include "backends/vulkan/lowering.h"

#include <cmath>

#include "backends/vulkan/float16.h"
#include "ops/audio/rfft.h"
#include "ops/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/complex_part.h"
#include "ops/elementwise/select.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/concat.h"
#include "ops/shape/gather.h"
#include "ops/shape/reshape.h"
#include "ops/shape/transpose.h"

namespace junco::vulkan {
namespace {

// Up to this, a float holds every integer and a GPU's quotient of two integers is off by less than one.
constexpr double largest_integer = 1 << 22;

/// An upper bound on the magnitude of each integer value; infinite unless the graph proves one.
std::vector<double> bound_integers(const Graph& graph) {
  std::vector<double> bounds(graph.values.size(), INFINITY);
  const auto bound_of = [&](ValueId id) {
    const Value& value = graph[id];
    if (value.constant && is_integer(value.dtype())) {
      double largest = 0;
      for (const float number : dequantized(value)) largest = std::max<double>(largest, std::abs(number));
      return largest;
    }
    return size_of(value.dtype()) <= 2 && !is_floating(value.dtype()) ? double{UINT16_MAX} : bounds[id];
  };
  for (const Node& node : graph.nodes) {
    if (node.outputs.size() != 1) continue;
    const DType dtype = graph[node.output()].dtype();
    if (dtype != DType::int32 && dtype != DType::int64) continue;
    double& bound = bounds[node.output()];
    if (const auto* arg = node.as<ArgReduce>()) {
      bound = static_cast<double>(graph[node.inputs[0]].shape[arg->axis]);
    } else if (const auto* binary = node.as<Binary>()) {
      const double a = bound_of(node.inputs[0]);
      const double b = bound_of(node.inputs[1]);
      switch (binary->kind) {
        case BinaryKind::add:
        case BinaryKind::subtract: bound = a + b; break;
        case BinaryKind::multiply: bound = a * b; break;
        case BinaryKind::maximum:
        case BinaryKind::minimum:
        case BinaryKind::floor_divide:
        case BinaryKind::floor_modulo: bound = std::max(a, b); break;
        default: break;
      }
    } else if (node.as<Concat>() != nullptr || node.as<Select>() != nullptr) {
      bound = 0;
      for (const ValueId id : node.inputs) bound = std::max(bound, bound_of(id));
    } else if (node.as<Reshape>() != nullptr || node.as<StridedCopy>() != nullptr || node.as<Cast>() != nullptr ||
               node.as<Gather>() != nullptr || node.as<GatherNd>() != nullptr) {
      bound = bound_of(node.inputs[0]);
    }
    if (std::isnan(bound)) bound = INFINITY;
  }
  return bounds;
}

/// Runs shaders/bytes.comp, to pack floats into an 8-bit `value` or to unpack it.
Kernel bytes_kernel(const Value& value, bool packs, const DeviceTraits& traits) {
  const int64_t elements = value.shape.elements();
  const FakeQuant quant = fake_quant_of(value.type);
  return {"bytes",
          elementwise(elements, traits).workgroups,
          {{packs ? 1 : elements}, {packs ? elements : 1}},
          {elements, packs ? 1 : 0, value.dtype() == DType::int8 ? 1 : 0},
          {packs ? quant.inverse_scale : quant.scale, quant.lowest}};
}

}  // namespace

std::vector<bool> supported_nodes(const Graph& graph, const DeviceTraits& traits) {
  const std::vector<double> bounds = bound_integers(graph);
  std::vector<bool> chosen;
  for (const Node& node : graph.nodes) {
    const auto fits_in_floats = [&](ValueId id) {
      if (id == no_value) return true;
      const Value& value = graph[id];
      if (value.is_state || value.shape.elements() == 0) return false;
      if (value.dtype() == DType::complex64) {
        return !value.constant &&
               (node.as<Rfft>() != nullptr || node.as<Reshape>() != nullptr || node.as<ComplexPart>() != nullptr);
      }
      if (value.constant) return is_number(value.dtype());
      const bool is_short =
          value.dtype() == DType::boolean || (is_integer(value.dtype()) && size_of(value.dtype()) <= 2);
      return is_real(value.type) || (value.type.quantization.empty() && (is_short || bounds[id] <= largest_integer));
    };
    bool fits =
        node.outputs.size() == 1 && fits_in_floats(node.output()) && std::ranges::all_of(node.inputs, fits_in_floats);
    try {
      if (fits) Lowering(graph, traits).add(node, false);
    } catch (const Unsupported&) {
      fits = false;
    }
    chosen.push_back(fits);
  }
  return chosen;
}

TaskGraph lower(const Graph& graph, const DeviceTraits& traits) {
  Lowering lowering(graph, traits);
  const std::vector<bool> allows_float16 = float16_values(graph);
  for (const Node& node : graph.nodes) lowering.add(node, allows_float16[node.output()]);
  return std::move(lowering).finish();
}

std::vector<float> dequantized(const Value& constant) {
  std::vector<float> reals(constant.shape.elements());
  read_real(constant_ref(constant), reals);
  return reals;
}

FakeQuant fake_quant_of(const ElementType& type) {
  const float scale = type.quantization.scale();
  const auto zero = static_cast<float>(type.quantization.zero_point());
  const IntegerRange limits = integer_range(type.dtype);
  return {1 / scale, scale, static_cast<float>(limits.min) - zero, static_cast<float>(limits.max) - zero};
}

void Lowering::add(const Node& node, bool allows_float16) {
  node_ = &node;
  for (const ValueId id : node.inputs) {
    if (id != no_value) tensor_of(id);
  }
  first_own_ = static_cast<TensorId>(work_.tensors.size());
  for (const auto family : {lower_elementwise, lower_movement, lower_gemm, lower_reduction}) {
    if (const std::optional<TensorId> result = family(node, *this)) {
      if (*result >= first_own_) work_.tensors[*result].allows_float16 = allows_float16;
      tensors_[node.output()] = *result;
      return;
    }
  }
  throw Unsupported();
}

TaskGraph Lowering::finish() && {
  const auto words_of = [&](TensorId id) { return divide_up(elements(id), 4); };
  for (const ValueId id : graph.inputs) {
    TaskInput input{tensor_of(id)};
    if (travels_as_bytes(graph[id].type)) {
      input.unpacking = {bytes_kernel(graph[id], false, traits), {add_tensor({words_of(input.floats)})}, input.floats};
    }
    work_.inputs.push_back(std::move(input));
  }
  for (const ValueId id : graph.outputs) {
    TensorId output = tensor_of(id);
    if (travels_as_bytes(graph[id].type)) {
      work_.tensors[output].allows_float16 = false;
      output = emit(bytes_kernel(graph[id], true, traits), {output}, words_of(output));
    }
    work_.outputs.push_back(output);
  }
  for (const IndexCheck& check : work_.checks) work_.outputs.push_back(check.indices);
  return std::move(work_);
}

TensorId Lowering::add_tensor(GpuTensor tensor) {
  require_gpu_support(round_up(tensor.elements * int64_t{sizeof(float)}, traits.alignment) <= traits.max_binding_bytes);
  work_.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(work_.tensors.size()) - 1;
}

TensorId Lowering::tensor_of(ValueId id) {
  if (const auto known = tensors_.find(id); known != tensors_.end()) return known->second;
  const Value& value = graph[id];
  const int64_t count = value.shape.elements() * (value.dtype() == DType::complex64 ? 2 : 1);
  return tensors_[id] = value.constant ? constant(value) : add_tensor({count});
}

TensorId Lowering::constant(const Value& value) {
  const int64_t count = value.shape.elements();
  return constant(count, [=](float* reals) { read_real(constant_ref(value), std::span(reals, count)); });
}

TensorId Lowering::constant(int64_t elements, std::function<void(float*)> fill, bool allows_float16) {
  return add_tensor({elements, allows_float16, std::move(fill)});
}

TensorId Lowering::emit(decltype(Task::what) what, std::vector<TensorId> inputs, int64_t elements) {
  const auto* kernel = std::get_if<Kernel>(&what);
  const int64_t workgroups = kernel != nullptr ? kernel->workgroups : elementwise(elements, traits).workgroups;
  require_gpu_support(divide_up(divide_up(workgroups, traits.workgroups[0]), traits.workgroups[1]) <=
                      traits.workgroups[2]);
  work_.tasks.push_back({std::move(what), std::move(inputs), add_tensor({elements})});
  return work_.tasks.back().output;
}

TensorId Lowering::pointwise(const EpilogueOp& op, std::vector<TensorId> inputs) {
  const int64_t count = elements(std::ranges::max(inputs));
  return emit(op, std::move(inputs), count);
}

TensorId Lowering::view(TensorId id, const Layout& layout) {
  require_gpu_support(layout.axes.size() <= Layout::max_axes);
  const bool changes_nothing = layout.elements() == elements(id) &&
                               (layout.axes.empty() || (layout.axes.size() == 1 && layout.innermost().stride == 1));
  return changes_nothing ? id : emit(layout, {id}, layout.elements());
}

TensorId Lowering::broadcast_to(TensorId id, const Shape& from, const Shape& to) {
  return view(id, {to, broadcast_strides(from, to)});
}

TensorId Lowering::fake_quantize(TensorId id, const ElementType& type) {
  return is_real(type) && !type.is_float() ? quantize_dequantize(id, fake_quant_of(type)) : id;
}

TensorId Lowering::quantize_dequantize(TensorId id, const FakeQuant& quant) {
  const auto unquantized_op = [&] {
    EpilogueOp* last = id >= first_own_ && work_.tasks.back().output == id
                           ? std::get_if<EpilogueOp>(&work_.tasks.back().what)
                           : nullptr;
    return last != nullptr && !last->quant ? last : nullptr;
  };
  if (unquantized_op() == nullptr) id = pointwise({}, {id});
  unquantized_op()->quant = quant;
  return id;
}

TensorId Lowering::reinterpret(TensorId id, const ElementType& from) {
  const auto params_of = [](const ElementType& type) {
    return std::pair(type.quantization.scale(), static_cast<float>(type.quantization.zero_point()));
  };
  const auto [old_scale, old_zero] = params_of(from);
  const auto [scale, zero] = params_of(output().type);
  if (old_scale == scale && old_zero == zero) return id;
  id = pointwise({op_affine, scale / old_scale, (old_zero - zero) * scale}, {id});
  return output().type.quantization.empty() ? pointwise({op_round}, {id}) : fake_quantize(id, output().type);
}

void Lowering::check_indices(size_t position, const Shape& sizes) {
  require_gpu_support(input(position).type.quantization.empty());
  if (!input(position).constant) return work_.checks.push_back({tensor(position), sizes});
  for (int64_t i = 0; const float index : dequantized(input(position))) {
    require_gpu_support(index >= 0 && index < static_cast<float>(sizes[static_cast<int>(i++ % sizes.rank())]));
  }
}

}  // namespace junco::vulkan
