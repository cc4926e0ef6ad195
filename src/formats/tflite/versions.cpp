// Which types LiteRT's kernels take, and from which version of each op on.

#include "base/fail.h"
#include "formats/tflite/file_writer.h"

namespace junco::tflite {
namespace {

using Code = fb::BuiltinOperator;

constexpr std::array columns{DType::float32, DType::int32, DType::int64, DType::boolean,
                             DType::int8,    DType::uint8, DType::int16};

/// A digit for each of `columns`, and one for all other types. A dash stands for no kernel.
std::string_view versions_by_type(Code code) {
  using enum fb::BuiltinOperator;
  switch (code) {
    case ABS: return "15--2-3-";
    case ADD: return "114-213-";
    case ARG_MAX:
    case ARG_MIN: return "11-321--";
    case AVERAGE_POOL_2D:
    case LOGISTIC:
    case MAX_POOL_2D:
    case RELU6:
    case SOFTMAX:
    case TANH: return "1---213-";
    case BATCH_MATMUL:
    case RSQRT: return "1---2-3-";
    case BROADCAST_TO: return "22223232";
    case BUCKETIZE: return "111-----";
    case CAST: return "11113111";
    case CONCATENATION: return "1111213-";
    case CONV_2D: return "1---314-";
    case CUMSUM: return "111-----";
    case DEPTHWISE_CONV_2D: return "1---315-";
    case DEQUANTIZE: return "----2133";
    case DIV: return "11--111-";
    case DYNAMIC_UPDATE_SLICE: return "11111-4-";
    case ELU: return "1---1---";
    case EQUAL: return "1111215-";
    case EXP:
    case LOG:
    case SQRT: return "1---2-2-";
    case FLOOR_DIV: return "21------";
    case FLOOR_MOD: return "111-----";
    case FULLY_CONNECTED: return "1---417-";
    case GATHER: return "1113214-";
    case GATHER_ND: return "1115113-";
    case GELU: return "1---22--";
    case GREATER:
    case LESS_EQUAL: return "111-21--";
    case GREATER_EQUAL:
    case LESS:
    case MEAN:
    case MIRROR_PAD:
    case REDUCE_MAX:
    case REDUCE_MIN: return "111-213-";
    case HARD_SWISH:
    case PRELU:
    case RELU_0_TO_1:
    case RELU_N1_TO_1: return "1---11--";
    case LEAKY_RELU: return "1---112-";
    case MAXIMUM:
    case MINIMUM: return "111-214-";
    case MUL: return "115-214-";
    case NEG: return "111-----";
    case NOT_EQUAL: return "111121--";
    case PAD:
    case PADV2: return "1115213-";
    case POW:
    case SQUARE: return "11------";
    case REDUCE_PROD: return "111-2-2-";
    case RELU: return "1---223-";
    case RESIZE_BILINEAR:
    case RESIZE_NEAREST_NEIGHBOR: return "1---214-";
    case REVERSE_SEQUENCE: return "111--11-";
    case SELECT:
    case SELECT_V2: return "1111111-";
    case SIGN: return "12------";
    case SLICE: return "1111214-";
    case SQUARED_DIFFERENCE: return "11--2---";
    case STRIDED_SLICE: return "1113211-";
    case SUB: return "114-215-";
    case SUM: return "111-211-";
    case TOPK_V2: return "111-213-";
    case TRANSPOSE: return "1113215-";
    case TRANSPOSE_CONV: return "1---211-";
    case ATAN2:
    case CEIL:
    case COS:
    case FLOOR:
    case ROUND:
    case SIN: return "1-------";
    default: return "11111111";
  }
}

int version_by_rank(Code code, int rank) {
  using enum fb::BuiltinOperator;
  if (rank <= 4) return 1;
  switch (code) {
    case PAD:
    case PADV2:
    case STRIDED_SLICE: return 4;
    case SLICE: return 5;
    case TRANSPOSE: return rank == 5 ? 4 : rank == 6 ? 6 : 8;
    default: return 1;
  }
}

}  // namespace

int version_for(Code code, const Value& operand) {
  const char digit = versions_by_type(code)[std::ranges::find(columns, operand.dtype()) - columns.begin()];
  require_support(digit != '-', "LiteRT has no {} of {}", fb::EnumNameBuiltinOperator(code), operand.dtype());
  return std::max(digit - '0', version_by_rank(code, operand.shape.rank()));
}

}  // namespace junco::tflite
