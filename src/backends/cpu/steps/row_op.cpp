#include "backends/cpu/steps/row_op.h"

#include <functional>
#include <numeric>

#include "backends/cpu/steps/float_codec.h"
#include "base/resource_budget.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/convert.h"
#include "ops/elementwise/select.h"
#include "ops/elementwise/table_lookup.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/layer_norm.h"
#include "ops/nn/softmax.h"

namespace junco::cpu {
namespace {

using RowKernel = std::function<void(Rows input, Rows output, Extent)>;

/// An op that is one call of a kernel.
class KernelOp final : public RowOp {
 public:
  KernelOp(RowKernel kernel, ptrdiff_t input_size, ptrdiff_t output_size)
      : kernel_(std::move(kernel)), input_size_(input_size), output_size_(output_size) {}

  void apply(const StepContext& /*context*/, Rows input, Rows output, Block block) const override {
    needs_whole_rows ? kernel_(input, output, block.extent())
                     : run_flat(input, input_size_, output, output_size_, block.extent(), kernel_);
  }

  void list_parameters(CacheLines& lines) const override { lines.add_object(*this); }

 private:
  RowKernel kernel_;
  ptrdiff_t input_size_;
  ptrdiff_t output_size_;
};

/// Gives a kernel its last argument.
RowKernel with_parameters(UnaryKernel kernel, UnaryParameters parameters) {
  return [=](Rows in, Rows out, Extent extent) { kernel(in, out, extent, parameters); };
}

/// Widens, applies `function` to the floats if there is one, and narrows.
RowKernel through_floats(FloatCodec source, FloatCodec target, RowKernel function) {
  return [source, target, function = std::move(function)](Rows in, Rows out, Extent extent) {
    FloatBlock::for_each(extent, [&](Block block) {
      FloatBlock room;
      const Rows floats = room.rows(block.columns.size());
      source.widen(source.corner(in, block), floats, block.extent());
      if (function) function(floats, floats, {1, block.rows.size() * block.columns.size()});
      target.narrow(floats, target.corner(out, block), block.extent());
    });
  };
}

/// Null unless both types are float32 or have a codec.
RowKernel conversion_kernel(const VectorKernels& kernels, const ElementType& input, const ElementType& output) {
  const std::optional<FloatCodec> source = FloatCodec::of(kernels, input);
  const std::optional<FloatCodec> target = FloatCodec::of(kernels, output);
  if (source && target) return through_floats(*source, *target, nullptr);
  if (source && output.is_float())
    return [codec = *source](Rows in, Rows out, Extent extent) { codec.widen(in, out, extent); };
  if (input.is_float() && target)
    return [codec = *target](Rows in, Rows out, Extent extent) { codec.narrow(in, out, extent); };
  return nullptr;
}

/// A cast to a narrow integer truncates or wraps, where a codec would round or saturate. Between integers, the
/// reference kernel's loop is vectorised already.
RowKernel cast_kernel(const VectorKernels& kernels, DType input, DType output) {
  if (input == output || !(is_floating(output) || (is_floating(input) && output == DType::int32))) return nullptr;
  return conversion_kernel(kernels, {input == DType::boolean ? DType::uint8 : input}, {output});
}

/// Whether the float kernel rounds exactly as the reference does.
bool has_exact_kernel(UnaryKind kind) {
  using K = UnaryKind;
  constexpr std::array exact{K::abs,   K::ceil,  K::clamp, K::floor, K::leaky_relu, K::negate,
                             K::round, K::rsqrt, K::sign,  K::sqrt,  K::square};
  return std::ranges::find(exact, kind) != exact.end();
}

/// Looks each 16-bit element up in a table of all the results of `kernel`.
RowKernel tabulated(const RowKernel& kernel) {
  constexpr int64_t entries = 1 << 16;
  ResourceBudget::spend(4 * entries);
  const Buffer<uint16_t> table(entries);
  std::iota(table.data(), table.data() + entries, uint16_t{0});
  kernel({table.bytes().get()}, {table.bytes().get()}, {1, entries});
  return [table](Rows in, Rows out, Extent extent) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      const auto* stored = reinterpret_cast<const uint16_t*>(from(in, row).data);
      std::transform(stored, stored + extent.columns, reinterpret_cast<uint16_t*>(from(out, row).data),
                     [results = table.data()](uint16_t index) { return results[index]; });
    }
  };
}

RowKernel unary_row_kernel(const Isa& isa, const Unary& op, const Value& input, const ElementType& output) {
  // Filling a table takes about a millisecond, which smaller tensors would take too many runs to win back.
  constexpr int64_t min_tabulated_elements = 4096;
  const VectorKernels& kernels = *isa.vector;
  if (const UnaryKernel own = isa.for_type(input.dtype()).vector->unary(op.kind);
      own != nullptr && own != kernels.unary(op.kind))
    return with_parameters(own, {op.alpha, op.beta});
  if (op.kind == UnaryKind::logical_not) {
    std::array<uint8_t, 256> table{1};
    return
        [kernel = kernels.lookup, table](Rows in, Rows out, Extent extent) { kernel(in, out, extent, table.data()); };
  }
  RowKernel on_floats = with_parameters(kernels.unary(op.kind), {op.alpha, op.beta});
  if (input.type.is_float()) return on_floats;
  if (!is_narrow_real(input.type)) return nullptr;
  const FloatCodec source = *FloatCodec::of(kernels, input.type);
  const FloatCodec target = *FloatCodec::of(kernels, output);
  if (is_half(input.dtype()) || has_exact_kernel(op.kind)) return through_floats(source, target, std::move(on_floats));
  const RowKernel exact = through_floats(source, target, [op](Rows floats, Rows /*same*/, Extent extent) {
    for (float& x : std::span(reinterpret_cast<float*>(floats.data), extent.columns)) x = apply(op, x);
  });
  return input.dtype() == DType::int16 && input.shape.elements() >= min_tabulated_elements ? tabulated(exact) : exact;
}

}  // namespace

std::unique_ptr<RowOp> make_row_op(const Graph& graph, const Isa& isa, const Node& node, ValueId chained) {
  const VectorKernels& kernels = *isa.vector;
  if (node.as<Binary>() != nullptr || node.as<Select>() != nullptr) return make_broadcast_op(graph, isa, node, chained);
  if (chained != node.inputs[0]) return nullptr;
  const ElementType& input = graph[chained].type;
  const ElementType& output = graph[node.output()].type;
  const auto bind = [&](int64_t cycles, bool whole_rows, RowKernel kernel) -> std::unique_ptr<RowOp> {
    if (!kernel) return nullptr;
    auto op = std::make_unique<KernelOp>(std::move(kernel), size_of(input.dtype), size_of(output.dtype));
    op->cycles_per_vector = cycles;
    op->needs_whole_rows = whole_rows;
    return op;
  };

  if (const auto* unary = node.as<Unary>())
    return bind(input.is_float() ? 8 : 16, false, unary_row_kernel(isa, *unary, graph[chained], output));
  if (const auto* lookup = node.as<TableLookup>()) {
    const bool has_vbmi = isa.dot->vbmi_lookup != nullptr && host_cpu().avx512_vbmi;
    const auto kernel = has_vbmi ? isa.dot->vbmi_lookup : kernels.lookup;
    return bind(2, false, [kernel, table = lookup->table](Rows in, Rows out, Extent extent) {
      kernel(in, out, extent, table.data());
    });
  }
  if (node.as<Convert>() != nullptr) return bind(3, false, conversion_kernel(kernels, input, output));
  if (node.as<Cast>() != nullptr) return bind(3, false, cast_kernel(kernels, input.dtype, output.dtype));
  if (const auto* softmax = node.as<Softmax>()) {
    if (input.is_float()) return bind(16, true, with_parameters(kernels.softmax, {softmax->beta}));
    if (!input.is_quantized() || !output.is_quantized()) return nullptr;
    return bind(30, true,
                [kernel = kernels.softmax_bytes, weights = softmax->weights(input.quantization.scale()),
                 flip = flip_of(input.dtype), quant = quant_of(output)](Rows in, Rows out, Extent extent) {
                  kernel(in, out, extent, weights.data(), flip, quant);
                });
  }
  if (const auto* layer_norm = node.as<LayerNorm>())
    return bind(10, true, with_parameters(kernels.layer_norm, {layer_norm->epsilon}));
  return nullptr;
}

ValueId streamed_input(const Node& node) {
  return node.as<Binary>() != nullptr || node.as<Select>() != nullptr ? no_value : node.inputs[0];
}

std::optional<std::pair<uint8_t, uint8_t>> byte_clamp_range(const Fusion& fusion, const Node& node) {
  const auto* lookup = node.as<TableLookup>();
  if (lookup == nullptr || fusion[node.inputs[0]].dtype() != fusion[node.output()].dtype()) return std::nullopt;
  const uint8_t flip = flip_of(fusion[node.output()].dtype());
  const auto entry = [&](int number) { return static_cast<uint8_t>(lookup->table[number ^ flip] ^ flip); };
  for (int number = 0; number <= UINT8_MAX; ++number) {
    if (entry(number) != std::min<int>(std::max<int>(number, entry(0)), entry(UINT8_MAX))) return std::nullopt;
  }
  return std::pair(entry(0), entry(UINT8_MAX));
}

}  // namespace junco::cpu
