#pragma once

// Rewrites that serve every back end. Each keeps the graph's inputs and outputs, and their ids.

#include <set>

#include "graph/graph.h"

namespace junco {

/// What `resolve` throws when a node's shape rule needs the elements of a value that only a run can give.
struct ShapeNeedsData {
  int64_t node = 0;
  ValueId value = no_value;
};

/// Checks each node, infers all shapes from the inputs', expands composite ops and folds constants. After it the graph
/// holds only primitives. Throws one error that lists everything unsupported. It takes no dynamic ops.
void resolve(Graph& graph);

/// Throws if there are `unsupported` ops, or if an input or output has a type that no tensor holds.
void require_supported(const Graph& graph, const std::set<std::string>& unsupported);

/// For a graph that cannot be resolved as a whole: computes what depends on constants alone.
void fold_constants(Graph& graph);

/// For the same: applies a recurrent layer's input weights to its whole sequence, before the loop.
void hoist_input_layers(Graph& graph);

/// For the same: turns the slices and the concatenation that set one item of a list into an update in place.
void recognize_list_updates(Graph& graph);

/// For the same: moves reads of variables up and assignments down, so that they cut the graph in fewer places.
void group_variable_ops(Graph& graph);

/// Runs on a resolved graph those of the passes below whose results a file can express.
void simplify(Graph& graph);

/// Runs on a simplified graph those of the rest that help any device.
void prepare_for_devices(Graph& graph);

/// Runs all the rest, for the CPU.
void optimize(Graph& graph);

/// Turns a convolution between `SpaceToBatch` and `BatchToSpace` into a dilated one. It looks for them as they expand,
/// and so comes first.
void dilate_convs(Graph& graph);

/// Drops ops that change nothing, and joins chains of reshapes and neighbouring slices in a concatenation.
void simplify_movement(Graph& graph);

/// Moves transposes past elementwise ops and slices, and cancels those that meet.
void cancel_transposes(Graph& graph);

/// Recognises SiLU and layer normalisation in their decomposed forms, and powers that are products or roots.
void recognize_formulas(Graph& graph);

/// Recognises GELU, hard swish, PReLU, leaky ReLU and clamps in their decomposed forms.
void recognize_activations(Graph& graph);

/// In a graph that transposes images to and from NCHW around its layers, makes the ops between work on NHWC too.
void move_channels_last(Graph& graph);

/// Folds arithmetic with a constant for each channel, such as a bias or batch normalisation, into the float convolution
/// or matrix product before it.
void fold_scales(Graph& graph);

/// Turns each elementwise function of one 8-bit tensor, however many nodes it spans, into one table.
void tabulate(Graph& graph);

/// Moves zero padding into the convolution that reads it.
void fold_padding(Graph& graph);

/// Joins convolutions of one channel each, between a split and a concatenation, into a depthwise one.
void merge_split_convs(Graph& graph);

/// Takes channels that are the same at every pixel out of the float pointwise convolution that mixes them in.
void hoist_pooled_channels(Graph& graph);

/// Rewrites transposed convolutions, thin ones and depthwise ones of unusual kinds as those that back ends are tuned
/// for.
void lower_convs(Graph& graph);

/// If the graph treats the images of a large batch independently, makes it a graph for a part of the batch, whose
/// tensors then fit the cache as a single image's do. Returns how many parts make the whole. `optimize` does not run
/// it.
int64_t split_batch(Graph& graph);

}  // namespace junco
