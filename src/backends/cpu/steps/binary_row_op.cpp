// Binary ops and select, with any broadcasting, as row ops.

#include <bit>
#include <cstring>

#include "backends/cpu/steps/float_codec.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/binary_loops.h"
#include "ops/elementwise/select.h"
#include "ops/indexing.h"

namespace junco::cpu {
namespace {

/// Maps rows of the output to rows of a broadcast operand.
class RowMap {
 public:
  RowMap(const Shape& operand, const Shape& output) {
    const Strides strides = broadcast_strides(operand, output);
    for (int axis = output.rank() - 2; axis >= 0; --axis) {
      if (output[axis] == 1) continue;
      const int64_t stride = strides[axis] / operand.back();
      if (!axes_.empty() && stride == axes_.back().stride * axes_.back().size) {
        axes_.back().size *= output[axis];
      } else {
        axes_.push_back({output[axis], stride});
      }
    }
    if (axes_.empty()) axes_.push_back({1, 0});
  }

  /// The operand advances by this many rows, 0 or 1, for each row of the output before `run_end`.
  int64_t stride() const { return axes_[0].stride; }
  int64_t run_end(int64_t row) const { return axes_.size() == 1 ? INT64_MAX : round_up(row + 1, axes_[0].size); }

  int64_t operator()(int64_t row) const {
    int64_t found = 0;
    for (size_t axis = 0; axis + 1 < axes_.size(); row /= axes_[axis++].size) {
      found += row % axes_[axis].size * axes_[axis].stride;
    }
    return found + row * axes_.back().stride;
  }

 private:
  struct Axis {
    int64_t size, stride;
  };
  std::vector<Axis> axes_;  // Innermost first.
};

constexpr int64_t max_spread_bytes = max_simd_bytes / 4;

/// Fills each of `count` rows with its own element of `elements`, of up to eight bytes. Each write covers
/// `max_spread_bytes`, so it may reach into the rows after it.
void fill_rows(Rows elements, ptrdiff_t size, Rows rows, int64_t count) {
  const auto fill = [&]<typename T>(T element) {
    for (int64_t row = 0; row < count; ++row) {
      std::memcpy(&element, from(elements, row).data, sizeof element);
      const uint64_t word = element * (UINT64_MAX / std::numeric_limits<T>::max());
      const std::array<uint64_t, max_spread_bytes / sizeof word> words{word, word};
      std::memcpy(from(rows, row).data, words.data(), sizeof words);
    }
  };
  size == 1 ? fill(uint8_t{}) : size == 2 ? fill(uint16_t{}) : size == 4 ? fill(uint32_t{}) : fill(uint64_t{});
}

/// Finds the rows of each input that go with the rows of the output, and merges short rows.
class BroadcastOp : public RowOp {
 public:
  void apply(const StepContext& context, Rows input, Rows output, Block block) const final {
    Inputs found;
    for (int64_t row = block.rows.begin; row < block.rows.end;) {
      int64_t end = block.rows.end;
      for (size_t i = 0; i < sides_.size(); ++i) {
        const Side& side = sides_[i];
        end = std::min(end, side.map.run_end(row));
        if (side.id == chained_) {
          found[i] = {from(input, row - block.rows.begin), false, side.quant};
        } else {
          const Rows rows =
              from(rows_of(context, side.id), side.map(row), side.per_row ? 0 : block.columns.begin * side.size);
          found[i] = {{rows.data, rows.pitch * side.map.stride()}, side.per_row, side.quant};
        }
      }
      merge_and_compute(found, from(output, row - block.rows.begin), {end - row, block.columns.size()});
      row = end;
    }
  }

  void list_parameters(CacheLines& lines) const override {
    lines.add_object(*this);
    lines.add_elements(sides_);
  }

 protected:
  using Inputs = std::array<Operand, 3>;

  BroadcastOp(const Graph& graph, const VectorKernels& kernels, const Node& node, ValueId chained)
      : output_size_(element_size(graph[node.output()])), kernels_(kernels), chained_(chained) {
    const Shape& shape = graph[node.output()].shape;
    for (const ValueId id : node.inputs) {
      const Value& value = graph[id];
      sides_.push_back({id, RowMap(value.shape, shape), value.shape.back() != shape.back(), element_size(value),
                        quant_of(value.type)});
      widest_ = std::max(widest_, sides_.back().size);
      if (id != chained) operands.push_back(id);
    }
  }

  virtual void compute(const Inputs& inputs, Rows output, Extent extent) const = 0;

  ptrdiff_t output_size_;

 private:
  struct Side {
    ValueId id;
    RowMap map;
    bool per_row;
    ptrdiff_t size;
    QuantParams quant;
  };

  static bool is_single(const Operand& input, int64_t columns) {
    return input.rows.pitch == 0 && (input.per_row || columns == 1);
  }

  /// Dense inputs and single numbers merge as they are.
  static bool merges(const Operand& input, const Side& side, int64_t columns) {
    return is_single(input, columns) || (!input.per_row && input.rows.pitch == columns * side.size);
  }

  /// Short rows would leave most lanes idle, so several are merged into one where possible.
  void merge_and_compute(Inputs& inputs, Rows output, Extent extent) const {
    if (extent.rows == 1 || output.pitch != extent.columns * output_size_) return compute(inputs, output, extent);
    int others = 0;
    size_t other = 0;
    for (size_t i = 0; i < sides_.size(); ++i) {
      if (merges(inputs[i], sides_[i], extent.columns)) continue;
      ++others;
      other = i;
    }
    if (others == 0) {
      for (Operand& input : inputs) input.per_row = is_single(input, extent.columns);
      return compute(inputs, output, {1, extent.rows * extent.columns});
    }
    const ptrdiff_t row_bytes = extent.columns * sides_[other].size;
    const int64_t repeats = max_simd_bytes >> std::countr_zero<uint64_t>(row_bytes | max_simd_bytes);
    std::array<std::byte, max_simd_bytes * max_simd_bytes> pattern;
    if (others == 1 && inputs[other].rows.pitch == 0 && repeats > 1 && row_bytes < 4 * max_simd_bytes &&
        repeats * row_bytes <= std::ssize(pattern) && extent.rows >= std::min(16 * repeats, 2 * max_simd_bytes)) {
      // Repeat the broadcast row until it fills a whole number of vectors.
      for (int64_t i = 0; i < repeats; ++i) std::memcpy(&pattern[i * row_bytes], inputs[other].rows.data, row_bytes);
      Inputs wide = inputs;
      for (Operand& input : wide) input.rows.pitch *= repeats;
      wide[other].rows.data = pattern.data();
      compute(wide, {output.data, output.pitch * repeats}, {extent.rows / repeats, extent.columns * repeats});
      if (extent.rows % repeats == 0) return;
      const int64_t done = extent.rows - extent.rows % repeats;
      for (Operand& input : inputs) input.rows = from(input.rows, done);
      output = from(output, done);
      extent.rows -= done;
    }
    // A vector has four bytes for each lane, so these rows fill a quarter of one at most.
    if (extent.rows >= 8 && extent.columns * widest_ <= kernels_.lanes)
      return spread_and_compute(inputs, output, extent);
    compute(inputs, output, extent);
  }

  /// Writes out the inputs that do not merge, some rows at a time, so that they do.
  void spread_and_compute(const Inputs& inputs, Rows output, Extent extent) const {
    constexpr int64_t block_rows = 128;
    std::array<std::array<std::byte, block_rows * max_spread_bytes>, 3> rooms;
    for (int64_t first = 0; first < extent.rows; first += block_rows) {
      const int64_t count = std::min(block_rows, extent.rows - first);
      Inputs merged = inputs;
      for (size_t i = 0; i < sides_.size(); ++i) {
        const Rows rows = from(inputs[i].rows, first);
        merged[i].per_row = is_single(inputs[i], extent.columns);
        merged[i].rows = rows;
        if (merges(inputs[i], sides_[i], extent.columns)) continue;
        const Rows room = merged[i].rows = {rooms[i].data(), extent.columns * sides_[i].size};
        inputs[i].per_row ? fill_rows(rows, sides_[i].size, room, count)
                          : kernels_.copy(rows, room, {count, room.pitch});
      }
      compute(merged, from(output, first), {1, count * extent.columns});
    }
  }

  const VectorKernels& kernels_;
  ptrdiff_t widest_ = output_size_;  // Of all the elements.
  ValueId chained_;
  std::vector<Side> sides_;
};

/// For the types that have kernels of their own.
class BinaryOp final : public BroadcastOp {
 public:
  BinaryOp(const Graph& graph, const VectorKernels& kernels, const Node& node, ValueId chained, BinaryKernel kernel)
      : BroadcastOp(graph, kernels, node, chained),
        kernel_(kernel),
        quant_(inverse_quant_of(graph[node.output()].type)),
        writes_bytes_(graph[node.output()].type.is_byte()) {
    cycles_per_vector = writes_bytes_ ? 7 : 2;
  }

  bool fuse_clamp(uint8_t min, uint8_t max) override {
    quant_.min = std::clamp(quant_.min, min, max);
    quant_.max = std::clamp(quant_.max, min, max);
    return writes_bytes_;
  }

 private:
  void compute(const Inputs& inputs, Rows output, Extent extent) const override {
    kernel_(inputs[0], inputs[1], output, extent, quant_);
  }

  BinaryKernel kernel_;
  QuantParams quant_;
  bool writes_bytes_;
};

/// Runs a float kernel on other types. A comparison's results need no narrowing.
class WidenedBinaryOp final : public BroadcastOp {
 public:
  WidenedBinaryOp(const Graph& graph, const VectorKernels& kernels, const Node& node, ValueId chained,
                  BinaryKernel kernel)
      : BroadcastOp(graph, kernels, node, chained),
        kernel_(kernel),
        left_(*FloatCodec::of(kernels, graph[node.inputs[0]].type)),
        right_(*FloatCodec::of(kernels, graph[node.inputs[1]].type)),
        result_(FloatCodec::of(kernels, graph[node.output()].type)) {
    cycles_per_vector = 10;
  }

 private:
  static Operand widen(const FloatCodec& codec, const Operand& stored, Block block, FloatBlock& room) {
    if (stored.per_row) block.columns = {0, 1};
    Rows floats = room.rows(block.columns.size());
    if (stored.rows.pitch == 0) {
      block.rows = {0, 1};
      floats.pitch = 0;
    }
    codec.widen(codec.corner(stored.rows, block), floats, block.extent());
    return {floats, stored.per_row};
  }

  void compute(const Inputs& inputs, Rows output, Extent extent) const override {
    FloatBlock::for_each(extent, [&](Block block) {
      std::array<FloatBlock, 3> rooms;
      const Rows corner = from(output, block.rows.begin, block.columns.begin * output_size_);
      const Rows results = result_ ? rooms[2].rows(block.columns.size()) : corner;
      kernel_(widen(left_, inputs[0], block, rooms[0]), widen(right_, inputs[1], block, rooms[1]), results,
              block.extent(), {});
      if (result_) result_->narrow(results, corner, block.extent());
    });
  }

  BinaryKernel kernel_;
  FloatCodec left_;
  FloatCodec right_;
  std::optional<FloatCodec> result_;
};

class SelectOp final : public BroadcastOp {
 public:
  SelectOp(const Graph& graph, const VectorKernels& kernels, const Node& node, ValueId chained, SelectKernel kernel)
      : BroadcastOp(graph, kernels, node, chained), kernel_(kernel) {}

 private:
  void compute(const Inputs& inputs, Rows output, Extent extent) const override {
    kernel_(inputs[0], inputs[1], inputs[2], output, extent);
  }

  SelectKernel kernel_;
};

}  // namespace

std::unique_ptr<RowOp> make_broadcast_op(const Graph& graph, const Isa& isa, const Node& node, ValueId chained) {
  const VectorKernels& kernels = *isa.vector;
  const Value& output = graph[node.output()];
  if (chained != no_value && graph[chained].shape.elements() != output.shape.elements()) return nullptr;
  if (const auto* select = node.as<Select>()) {
    const SelectKernel kernel = kernels.select(size_of(output.dtype()));
    const bool by_slices = select->by_first_axis && graph[node.inputs[0]].shape.rank() == 1 && output.shape.rank() > 1;
    return kernel == nullptr || by_slices ? nullptr : std::make_unique<SelectOp>(graph, kernels, node, chained, kernel);
  }
  const BinaryKind kind = node.as<Binary>()->kind;
  const ElementType& type = graph[node.inputs[0]].type;
  const BinaryKernel on_floats = returns_bool(kind) ? kernels.compare_floats(kind) : kernels.binary(kind, false);
  BinaryKernel kernel = nullptr;
  if (type.is_float()) {
    kernel = on_floats;
  } else if (type.is_quantized() && graph[node.inputs[1]].type.is_quantized() && output.type.is_quantized()) {
    kernel = kernels.binary(kind, true);
  } else if (const BinaryKernel on_halves = isa.for_type(type.dtype).vector->binary_float16(kind);
             type.dtype == DType::float16 && on_halves != nullptr) {
    kernel = on_halves;
  } else if (is_narrow_real(type) && on_floats != nullptr) {
    return std::make_unique<WidenedBinaryOp>(graph, kernels, node, chained, on_floats);
  } else if (type.dtype == DType::int32) {
    kernel = kernels.binary_int32(kind);
  } else if (type.dtype == DType::boolean) {
    kernel = kernels.logical(kind);
  }
  return kernel == nullptr ? nullptr : std::make_unique<BinaryOp>(graph, kernels, node, chained, kernel);
}

}  // namespace junco::cpu
