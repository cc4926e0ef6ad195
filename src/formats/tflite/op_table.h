#pragma once

// The table of TFLite's ops, which serves the reader, the writer and `junco ops`. Its rows are in ops/, with a file for
// each family. To add an op, add a row there.

#include <span>
#include <string_view>
#include <typeinfo>

#include "formats/tflite/op_reader.h"
#include "formats/tflite/op_writer.h"

namespace junco::tflite {

using enum fb::BuiltinOperator;

struct OpRow {
  Code code;

  /// Gives the node its IR op.
  void (*read)(OpReader& in);

  /// Writes the node as this op and returns true, or returns false if it does not match. Null if it is never written.
  bool (*write)(OpWriter& out) = nullptr;

  /// The input types for which LiteRT has a kernel, out of "f32 i32 i64 bool i8 u8 i16 other". A type that needs a
  /// later version of the op than 1 says which, as in "i8:2". Empty means any type. Only the writer uses this.
  std::string_view types = {};

  std::string_view custom_name = {};  ///< Set if `code` is CUSTOM.
};

constexpr OpRow custom(std::string_view name, void (*read)(OpReader& in)) { return {CUSTOM, read, nullptr, {}, name}; }

template <typename Constant>
Constant read_argument(OpReader& /*in*/, Constant constant) {
  return constant;
}

template <typename Table, typename Field>
Field read_argument(OpReader& in, Field (Table::*field)() const) {
  return (in.options<Table>().*field)();
}

/// An `OpRow::read` that makes a `T(Arguments...)`. Each argument is a constant, or a field of the op's options, as in
/// `&fb::PackOptions::axis`.
template <typename T, auto... Arguments>
void reads(OpReader& in) {
  in.use(T(read_argument(in, Arguments)...));
}

/// An `OpRow::write` for a `T` that keeps its inputs and needs no options.
template <typename T>
bool writes(OpWriter& out) {
  return out.node.holds(typeid(T)) && out.emit();
}

template <typename T>
bool try_writer(OpWriter& out, bool (*writer)(OpWriter&, const T&)) {
  return out.node.holds(typeid(T)) && writer(out, static_cast<const T&>(out.op));
}

/// An `OpRow::write` that calls whichever `bool writer(OpWriter&, const T&)` takes the node's op.
template <auto... Writers>
bool writes(OpWriter& out) {
  return (try_writer(out, Writers) || ...);
}

struct OpFamily {
  std::string_view name;  ///< As `junco ops` and docs/ops.md show it.
  std::span<const OpRow> rows;
};

extern const OpFamily nn_ops, elementwise_ops, shape_ops, reduce_ops, recurrent_ops, control_ops, detection_ops,
    audio_ops, stablehlo_ops, mediapipe_ops;

inline constexpr std::array op_families{&nn_ops,      &elementwise_ops, &shape_ops, &reduce_ops,    &recurrent_ops,
                                        &control_ops, &detection_ops,   &audio_ops, &stablehlo_ops, &mediapipe_ops};

/// The row of a builtin op or, if `code` is CUSTOM, of the custom op `name`. Null if there is none.
const OpRow* find_op(Code code, std::string_view name);

}  // namespace junco::tflite
