#pragma once

#include "backends/cpu/common.h"
#include "ops/reduce/reduce.h"

namespace junco::cpu {

/// Runs the kernel for an `ArgReduce` node, and writes the indices as int32 or int64.
class ArgMinMax {
 public:
  static bool accepts(const ElementType& input) { return input.is_float() || input.is_byte(); }

  ArgMinMax(const Fusion& fusion, const Node& node)
      : kernel_(fusion[node.inputs[0]].type.is_float() ? fusion.isa().vector->arg_floats
                                                       : fusion.isa().vector->arg_bytes),
        largest_(node.as<ArgReduce>()->largest),
        flip_(flip_of(fusion[node.inputs[0]].dtype())),
        wide_(fusion[node.output()].dtype() == DType::int64) {}

  /// Writes to `args.positions`.
  void find(ArgMinMaxArgs args) const {
    args.largest = largest_;
    args.flip = flip_;
    kernel_(args);
  }

  /// Writes from element `first` of `output` on.
  void operator()(ArgMinMaxArgs args, std::byte* output, int64_t first, Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    args.positions = wide_ ? scratch.take<int32_t>(args.outputs).data() : reinterpret_cast<int32_t*>(output) + first;
    find(args);
    if (wide_) std::copy_n(args.positions, args.outputs, reinterpret_cast<int64_t*>(output) + first);
  }

  /// Writes one index to some `elements` of `output`.
  void fill(int32_t position, std::byte* output, Interval elements) const {
    if (wide_) {
      std::fill_n(reinterpret_cast<int64_t*>(output) + elements.begin, elements.size(), position);
    } else {
      std::fill_n(reinterpret_cast<int32_t*>(output) + elements.begin, elements.size(), position);
    }
  }

 private:
  void (*kernel_)(const ArgMinMaxArgs&);
  bool largest_;
  uint8_t flip_;
  bool wide_;
};

}  // namespace junco::cpu
