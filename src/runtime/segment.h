#pragma once

#include <random>
#include <unordered_map>

#include "base/arithmetic.h"
#include "graph/dynamic.h"
#include "runtime/program.h"

namespace junco {

/// A graph and the current shapes and data of its values, during dynamic execution.
struct ExecutionFrame {
  static constexpr int forever = INT32_MAX;

  explicit ExecutionFrame(Graph source);

  Graph graph;
  /// By their outputs, the `Decompress` nodes, which are taken out of the graph. Each segment copies those it reads.
  std::unordered_map<ValueId, Node> compressed;
  std::vector<DynamicTensor> slots;  ///< By value. Unused for values that are internal to one segment.
  std::vector<int> last_reads;       ///< By value, the last node that reads it; `forever` for an output.
  std::vector<bool> from_shapes;     ///< By value, whether it is a short vector computed from shapes alone.
};

/// What all of one engine's segments share.
struct CompileContext {
  const cpu::Isa& isa;
  WeightCache& weights;
  Accelerators accelerators;
  Buffer<std::byte> arena = {};  ///< One arena serves all segments, since they run one at a time.
};

/// A range of a frame's nodes, compiled for the current shapes of its inputs and for the data of the `known` ones.
class GraphSegment {
 public:
  /// Throws `ShapeNeedsData`, with the frame's ids, if it needs the data of more values than `known`.
  GraphSegment(const ExecutionFrame& frame, Interval nodes, const std::vector<ValueId>& known,
               CompileContext& compile_context);

  bool fits(const ExecutionFrame& frame) const;

  /// Allocates its outputs, and fills in those that are constant.
  void prepare(ExecutionFrame& frame);
  void run(const ExecutionFrame& frame, CompileContext& compile_context, const RunContext& run);

  Interval nodes() const { return nodes_; }
  const Program& program() const { return instance_->program(); }

  /// The frame's id for each of the first values of the program.
  const std::vector<ValueId>& ids() const { return ids_; }

  /// The ranges of nodes that have large weights and the same shapes in `other`, a segment of the same nodes.
  std::vector<Interval> unchanged_layers(const GraphSegment& other, const ExecutionFrame& frame) const;

  /// Roughly the memory that it holds, apart from weights that it shares with others.
  size_t footprint() const;

 private:
  struct BoundValue {
    ValueId id = no_value;
    Shape shape;
    std::shared_ptr<const std::byte> constant = {};
  };

  Graph extract(const ExecutionFrame& frame, const std::vector<ValueId>& known);

  Interval nodes_;
  bool reads_only_shapes_;  // Whether none of its constants comes from run-time data.
  std::vector<ValueId> ids_;
  std::vector<int64_t> positions_;  // The frame's index for each node of the extracted graph.
  std::vector<BoundValue> inputs_;
  std::vector<BoundValue> outputs_;
  std::unique_ptr<ProgramInstance> instance_;
};

/// The compiled segments that start at one node. It evicts some at random once they take too much memory.
class SegmentCache {
 public:
  GraphSegment* find(const ExecutionFrame& frame);
  GraphSegment& add(std::unique_ptr<GraphSegment> segment);

  /// The last that was found or added, or null.
  const GraphSegment* latest() const { return segments_.empty() ? nullptr : segments_[latest_].get(); }

 private:
  std::vector<std::unique_ptr<GraphSegment>> segments_;
  size_t latest_ = 0;
  size_t footprint_ = 0;
  std::minstd_rand random_;
};

}  // namespace junco
