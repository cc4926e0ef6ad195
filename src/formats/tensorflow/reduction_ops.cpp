// Ops that work along axes, or search.

#include "formats/tensorflow/node_reader.h"
#include "ops/reduce.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/search.h"

namespace junco::tensorflow {
namespace {

ValueId reduced(NodeReader& in, ReduceKind kind, ValueId id) {
  return in.add(ReduceAxes(kind, in.flag("keep_dims")), {id, in.input(1)});
}

void use_reduce(NodeReader& in, ReduceKind kind) { in.give(reduced(in, kind, in.input(0))); }

void use_top(NodeReader& in, ValueId count) {
  in.outputs = in.add_node(std::make_shared<TopK>(), {in.input(0), count}, {in.dtype(in.input(0)), DType::int32});
  in.outputs[1] = in.cast(in.outputs[1], in.type("index_type", DType::int32));
}

}  // namespace

void read_reduction(NodeReader& in) {
  if (in.is("Sum")) return use_reduce(in, ReduceKind::sum);
  if (in.is("Mean")) return use_reduce(in, ReduceKind::mean);
  if (in.is("Prod")) return use_reduce(in, ReduceKind::product);
  if (in.is("Any", "Max")) return use_reduce(in, ReduceKind::maximum);
  if (in.is("All", "Min")) return use_reduce(in, ReduceKind::minimum);
  if (in.is("EuclideanNorm"))
    return in.give(in.apply(UnaryKind::sqrt, reduced(in, ReduceKind::sum, in.apply(UnaryKind::square, in.input(0)))));
  if (in.is("ArgMax")) return in.use(ArgReduceAxis(true), in.type("output_type", DType::int64));
  if (in.is("ArgMin")) return in.use(ArgReduceAxis(false), in.type("output_type", DType::int64));
  if (in.is("Cumsum")) return in.use(RunningSum(in.flag("exclusive"), in.flag("reverse")));
  if (in.is("TopKV2")) return use_top(in, in.input(1));
  if (in.is("UnsortedSegmentSum")) return in.use(MergeSegments(BinaryKind::add));
  if (in.is("UnsortedSegmentProd")) return in.use(MergeSegments(BinaryKind::multiply));
  if (in.is("UnsortedSegmentMax")) return in.use(MergeSegments(BinaryKind::maximum));
  if (in.is("UnsortedSegmentMin")) return in.use(MergeSegments(BinaryKind::minimum));
  if (in.is("Where")) return in.use(Where(), DType::int64);
  if (in.is("Unique")) {
    in.outputs =
        in.add_node(std::make_shared<Unique>(), in.inputs, {in.dtype(in.input(0)), in.type("out_idx", DType::int32)});
  }
}

}  // namespace junco::tensorflow
