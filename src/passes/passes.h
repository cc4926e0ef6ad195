#pragma once

// Graph optimisation passes that serve every back end. Each keeps the graph's inputs and outputs, and their ids.

#include <set>

#include "graph/graph.h"

namespace junco {

/// Thrown by `resolve` when a node's shape inference needs the data of a value that is only known at run time.
struct ShapeNeedsData {
  int64_t node = 0;
  ValueId value = no_value;
};

/// Validates each node, infers all shapes, expands composite ops and folds constants, leaving only primitives. Throws
/// one error that lists everything unsupported. The graph must have no dynamic ops.
void resolve(Graph& graph);

/// Throws if there are `unsupported` ops, or if an input or output has a type that no tensor holds.
void require_supported(const Graph& graph, const std::set<std::string>& unsupported);

/// For graphs with dynamic ops, which cannot be resolved as a whole: constant folding alone.
void fold_constants(Graph& graph);

/// For dynamic graphs: applies a recurrent layer's input projection to the whole sequence, before the loop.
void hoist_input_projections(Graph& graph);

/// For dynamic graphs: turns the slices and concatenation that set one item of a list into an in-place update.
void fuse_list_updates(Graph& graph);

/// For dynamic graphs: moves variable reads up and assignments down, so that they split the graph into fewer segments.
void group_variable_ops(Graph& graph);

/// Runs, on a resolved graph, the passes whose results a model file can express.
void simplify(Graph& graph);

/// Runs, on a simplified graph, the remaining passes that also help accelerators.
void prepare_for_devices(Graph& graph);

/// Runs all the remaining passes, for the CPU.
void optimize(Graph& graph);

/// Fuses `SpaceToBatch`, a convolution and `BatchToSpace` into a dilated convolution. It matches the ops exactly as
/// `resolve` expands them, so it must run first.
void fuse_dilated_convs(Graph& graph);

/// Removes no-ops, merges chains of reshapes, and rejoins slices that are concatenated in their original order. A
/// concatenation that adds one tensor to those of an earlier one reads that one instead.
void eliminate_copies(Graph& graph);

/// Moves transposes past elementwise ops and slices, and cancels those that meet.
void cancel_transposes(Graph& graph);

/// Fuses decomposed layer normalisation into `LayerNorm`, and replaces small powers with products and roots.
void fuse_layer_norm(Graph& graph);

/// Fuses decomposed RMS normalisation into `RmsNorm`.
void fuse_rms_norm(Graph& graph);

/// Fuses the slices and products of rotary position embedding into `RotaryEmbedding`.
void fuse_rotary_embedding(Graph& graph);

/// Where few queries attend to a long sequence, applies the keys' and values' weights to the queries and the results.
void absorb_projections(Graph& graph);

/// Fuses two matrix products with a softmax between them, and the copies around them, into `Attention`.
void fuse_attention(Graph& graph);

/// PyTorch replaces the NaN that a softmax gives for a row that is masked throughout. This removes that guard where no
/// row can be, and otherwise moves it past the product with the values, so that `fuse_attention` applies.
void simplify_softmax_guards(Graph& graph);

/// Fuses decomposed GELU, SiLU, hard swish, PReLU, leaky ReLU and clamps into single ops.
void fuse_activations(Graph& graph);

/// In a graph that transposes images to and from NCHW around its layers, makes the ops between work on NHWC too.
void convert_to_nhwc(Graph& graph);

/// Folds batch normalisation, biases and other per-channel constant arithmetic into the convolution or matrix product
/// of floats before them. If its weights are quantised or compressed, only sums are folded, into its bias.
void fold_batch_norm(Graph& graph);

/// Replaces each elementwise function of one 8-bit tensor, however many nodes it spans, with a lookup table.
void fuse_lookup_tables(Graph& graph);

/// Replaces the nodes that normalise quantised rows with a `QuantizedNorm`. It must follow `fuse_lookup_tables`.
void fuse_quantized_norms(Graph& graph);

/// Replaces each product with an orthonormal Hadamard matrix by the fast transform. Quantisers rotate activations in
/// this way, so that no channel has much larger values than the others.
void fuse_hadamard(Graph& graph);

/// Moves zero padding into the convolution that reads it.
void fold_padding(Graph& graph);

/// Joins convolutions of one channel each, between a split and a concatenation, into a depthwise one.
void merge_split_convs(Graph& graph);

/// Moves a 1x1 convolution before the upsampling of its input, or of some of its channels, so it has fewer pixels.
void hoist_upsampled_channels(Graph& graph);

/// Rewrites transposed, grouped, narrow and unusual depthwise convolutions as the kinds that have tuned kernels.
void lower_convs(Graph& graph);

/// If the items of a large batch are independent, rewrites the graph for a part of the batch, so that its tensors fit
/// the cache. Returns the number of parts. `optimize` does not run it.
int64_t split_batch(Graph& graph);

}  // namespace junco
