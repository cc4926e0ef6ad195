// Ops that work along axes.

#include "formats/tflite/operator_reader.h"
#include "ops/reduce.h"

namespace junco::tflite {
namespace {

void use_reduce(OperatorReader& in, ReduceKind kind) {
  in.use(ReduceAxes(kind, in.options<fb::ReducerOptions>().keep_dims()));
}

}  // namespace

void read_reduction(OperatorReader& in, Code code) {
  switch (code) {
    case Code::MEAN: return use_reduce(in, ReduceKind::mean);
    case Code::SUM: return use_reduce(in, ReduceKind::sum);
    case Code::REDUCE_PROD: return use_reduce(in, ReduceKind::product);
    case Code::REDUCE_MAX: return use_reduce(in, ReduceKind::maximum);
    case Code::REDUCE_MIN: return use_reduce(in, ReduceKind::minimum);
    case Code::ARG_MAX: return in.use(ArgReduceAxis(true));
    case Code::ARG_MIN: return in.use(ArgReduceAxis(false));
    default: return;
  }
}

}  // namespace junco::tflite
