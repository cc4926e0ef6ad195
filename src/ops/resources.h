#pragma once

// Variables and hash tables. Ops name one by a handle, which is a number.

#include <map>
#include <unordered_map>

#include "graph/dynamic.h"

namespace junco {

/// What lasts from run to run, and may be shared between engines.
struct Resources {
  struct Variable {
    DType dtype = DType::float32;
    Shape shape;
    std::vector<std::byte> bytes;
    std::vector<std::string> strings;  ///< In place of `bytes`, for that type.
  };

  /// From strings to numbers or the other way. It never changes once it is filled.
  struct Table {
    std::unordered_map<std::string, int64_t> numbers;
    std::unordered_map<int64_t, std::string> strings;
    DType key_type = DType::string;
  };

  std::map<int32_t, Variable> variables;
  std::map<int32_t, Table> tables;
  std::set<const Graph*> set_up_by;  ///< The graphs that `CallOnce` has run.
};

/// A constant handle.
struct Handle final : Composite {
  Handle(int32_t number, const Shape& shape) : number(number), shape(shape) {}
  std::string name() const override { return "Handle"; }
  void expand(const Operands& in, Editor& editor) const override;

  int32_t number;
  Shape shape;
};

/// What was last assigned to the variable in input 0. It has the `declared` shape if it has as many elements.
struct ReadVariable final : Dynamic {
  explicit ReadVariable(const Shape& declared) : declared(declared) {}
  std::string name() const override { return "ReadVariable"; }
  void check(const Operands& in) const override;
  Prediction predict(const Operands& in, Callees callees) const override;
  void run(const DynamicCall& call) const override;

  Shape declared;  ///< A scalar's stands for any.
};

/// Gives the variable in input 0 the type, shape and elements of input 1.
struct AssignVariable final : Dynamic {
  std::string name() const override { return "AssignVariable"; }
  void check(const Operands& in) const override;
  void run(const DynamicCall& call) const override;
};

/// Fills the table in input 0 with keys and values, unless it has been filled. The first of equal keys holds.
struct FillTable final : Dynamic {
  std::string name() const override { return "FillTable"; }
  void check(const Operands& in) const override;
  void run(const DynamicCall& call) const override;
};

/// For each key in input 1, its value in the table in input 0, or else the first element of input 2.
struct FindInTable final : Dynamic {
  std::string name() const override { return "FindInTable"; }
  void check(const Operands& in) const override;
  Prediction predict(const Operands& in, Callees callees) const override;
  void run(const DynamicCall& call) const override;
};

/// The number of keys in the table in input 0.
struct TableSize final : Dynamic {
  std::string name() const override { return "TableSize"; }
  void check(const Operands& in) const override;
  Prediction predict(const Operands& in, Callees callees) const override;
  void run(const DynamicCall& call) const override;
};

}  // namespace junco
