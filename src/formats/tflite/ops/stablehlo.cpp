// The ops of StableHLO that LiteRT's interpreter runs.

#include "base/fail.h"
#include "formats/tflite/op_table.h"
#include "ops/control/control_flow.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/random.h"
#include "ops/reduce/reduce_window.h"
#include "ops/shape/stablehlo_gather.h"

namespace junco::tflite {
namespace {

/// The single binary op of which subgraph `index` consists; nothing if the subgraph is empty.
std::optional<BinaryKind> kind_of_body(const OpReader& in, int index) {
  const std::shared_ptr<const Graph> body = in.subgraph(index);
  if (body->nodes.empty()) return std::nullopt;
  const Binary* binary = body->nodes[0].as<Binary>();
  using K = BinaryKind;
  constexpr std::array known{K::add,         K::multiply,    K::maximum,   K::minimum,
                             K::bitwise_and, K::logical_and, K::logical_or};
  require_support(body->nodes.size() == 1 && binary != nullptr && std::ranges::count(known, binary->kind) > 0,
                  "a body that is not a single sum, product, maximum, minimum or logical op");
  return binary->kind == K::bitwise_and ? K::logical_and : binary->kind;
}

void read_stablehlo_pad(OpReader& in) {
  const auto& options = in.options<fb::StablehloPadOptions>();
  std::vector<int64_t> steps = copy_of<int64_t>(options.interior_padding());
  for (int64_t& step : steps) step = std::min<int64_t>(step, INT32_MAX) + 1;
  in.use(
      InteriorPad(steps, copy_of<int64_t>(options.edge_padding_low()), copy_of<int64_t>(options.edge_padding_high())));
}

void read_stablehlo_reduce_window(OpReader& in) {
  const auto& options = in.options<fb::StablehloReduceWindowOptions>();
  const std::optional<BinaryKind> merge = kind_of_body(in, options.body_subgraph_index());
  if (!merge) fail(ErrorCategory::unsupported, "an empty body");
  const std::vector<int64_t> sizes = copy_of<int64_t>(options.window_dimensions());
  const auto or_ones = [&](const auto* stored) {
    return stored == nullptr || stored->size() == 0 ? std::vector<int64_t>(sizes.size(), 1) : copy_of<int64_t>(stored);
  };
  std::vector<int64_t> borders = copy_of<int64_t>(options.padding());
  if (borders.empty()) borders.resize(2 * sizes.size());
  InteriorPad pad(or_ones(options.base_dilations()), {}, {});
  for (size_t i = 0; i < borders.size(); ++i) (i % 2 == 0 ? pad.before : pad.after).push_back(borders[i]);
  const ReduceWindow reduce(*merge, sizes, or_ones(options.window_strides()), or_ones(options.window_dilations()));
  in.use(PaddedReduceWindow(pad, reduce));
}

void read_stablehlo_gather(OpReader& in) {
  const auto& options = in.options<fb::StablehloGatherOptions>();
  in.use<StablehloGather>({{copy_of<int64_t>(options.offset_dims()), copy_of<int64_t>(options.collapsed_slice_dims()),
                            copy_of<int64_t>(options.start_index_map()), options.index_vector_dim()},
                           Shape(copy_of<int64_t>(options.slice_sizes()))});
}

void read_stablehlo_scatter(OpReader& in) {
  const auto& options = in.options<fb::StablehloScatterOptions>();
  const std::optional<BinaryKind> merge = kind_of_body(in, options.update_computation_subgraph_index());
  require_support(merge != BinaryKind::logical_and && merge != BinaryKind::logical_or, "a logical body");
  in.use<StablehloScatter>(
      {{copy_of<int64_t>(options.update_window_dims()), copy_of<int64_t>(options.inserted_window_dims()),
        copy_of<int64_t>(options.scatter_dims_to_operand_dims()), options.index_vector_dim()},
       merge});
}

void read_rng_bit_generator(OpReader& in) {
  require(in.node.outputs.size() == 2, "it has {} outputs, but needs 2", in.node.outputs.size());
  const bool threefry = in.options<fb::StablehloRngBitGeneratorOptions>().algorithm() == fb::RngAlgorithm::THREEFRY;
  in.use(RngBitGenerator(threefry ? RngBitGenerator::Algorithm::threefry : RngBitGenerator::Algorithm::philox,
                         in.graph[in.node.outputs[1]].shape));
}

void read_case(OpReader& in) {
  const std::vector<int> indices = copy_of<int>(in.options<fb::StablehloCaseOptions>().branch_subgraph_indices());
  std::vector<std::shared_ptr<const Graph>> branches(indices.size());
  std::ranges::transform(indices, branches.begin(), in.subgraph);
  in.use(If(std::move(branches)));
}

/// A composite op is replaced by the subgraph that decomposes it. Passes fuse attention, RMSNorm and the like again by
/// what that subgraph computes, so a name or an attribute that disagrees with it cannot change a result.
void read_composite(OpReader& in) {
  const int decomposition = in.options<fb::StableHLOCompositeOptions>().decomposition_subgraph_index();
  in.require_supported(in.node.inputs);
  inline_call(in.graph, in.node, *in.subgraph(decomposition));
}

constexpr OpRow stablehlo_rows[] = {
    {STABLEHLO_ADD, reads<Binary, BinaryKind::add>},
    {STABLEHLO_AND, reads<Binary, BinaryKind::bitwise_and>},
    {STABLEHLO_MAXIMUM, reads<Binary, BinaryKind::maximum>},
    {STABLEHLO_MINIMUM, reads<Binary, BinaryKind::minimum>},
    {STABLEHLO_MULTIPLY, reads<Binary, BinaryKind::multiply>},
    {STABLEHLO_SHIFT_LEFT, reads<Binary, BinaryKind::shift_left>},
    {STABLEHLO_CASE, read_case},
    {STABLEHLO_COMPOSITE, read_composite},
    {STABLEHLO_GATHER, read_stablehlo_gather},
    {STABLEHLO_PAD, read_stablehlo_pad},
    {STABLEHLO_REDUCE_WINDOW, read_stablehlo_reduce_window},
    {STABLEHLO_RNG_BIT_GENERATOR, read_rng_bit_generator},
    {STABLEHLO_SCATTER, read_stablehlo_scatter},
};

}  // namespace

constinit const OpFamily stablehlo_ops{"StableHLO", stablehlo_rows};

}  // namespace junco::tflite
