#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string_view>

#include "backends/accelerator.h"
#include "backends/cpu/isa.h"
#include "ops/nn/window.h"

namespace junco {

/// The instruction sets that this CPU supports, and a test double of AVX-VNNI where it has AVX2. If `JUNCO_ISA`
/// is set it is only that one, which saves time in an emulator.
std::vector<cpu::Isa> isas_to_test();

/// Builds a graph from seeded random choices, and checks the back end against the reference kernels on it.
class RandomGraph {
 public:
  explicit RandomGraph(int seed) : random_(seed) {}

  /// From `low` to `high`, both included.
  int64_t number(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  float real(float low, float high) { return std::uniform_real_distribution(low, high)(random_); }
  bool chance(float probability = 0.5f) { return real(0, 1) < probability; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[number(0, std::ssize(choices) - 1)];
  }

  /// Mostly small and odd, but often at or next to a multiple of a vector.
  int64_t channels() { return chance() ? number(1, 20) : pick({8, 16, 24, 32, 48, 64, 80, 128}) + pick({-1, 0, 0, 1}); }
  Shape shape(int rank, int64_t largest);
  DType dtype() { return pick({DType::float32, DType::int8, DType::uint8}); }

  /// A type that holds real numbers of about `magnitude`.
  ElementType type(DType dtype, float magnitude = 2);

  /// Random elements: any byte, floats from `low` to `high`.
  ValueId input(const ElementType& type, const Shape& shape, float low = -2, float high = 2);
  ValueId constant(const ElementType& type, const Shape& shape, float low = -2, float high = 2);
  ValueId state(const Shape& shape);
  ValueId scalar(float value) { return constant({}, {}, value, value); }
  ValueId integers(const std::vector<int32_t>& values);

  /// Random weights and, usually, a bias, for sums of `depth` products. Returns the operands and the output's type.
  std::pair<std::vector<ValueId>, ElementType> weighted(ValueId input, DType weights, const Shape& shape, int axis,
                                                        int64_t depth);

  /// Adds a node. Its output has the given type, or else its first input's.
  template <typename T>
  ValueId add(T op, std::vector<ValueId> inputs, const std::optional<ElementType>& type = {}) {
    return add_node(std::make_shared<T>(std::move(op)), std::move(inputs), type);
  }

  /// Adds up to `most` random elementwise nodes after `value`.
  ValueId add_epilogue(ValueId value, int most = 3);

  Value operator[](ValueId id) const { return graph_[id]; }
  const Graph& graph() const { return graph_; }

  struct Expectation {
    std::string_view kernel = {};  ///< Part of the name of some step's kernel.
    float tolerance = 2e-5f;       ///< For floats, relative to the largest output.
    size_t most_steps = SIZE_MAX;
    bool allows_reference = false;      ///< Whether a step may be a reference kernel.
    std::optional<int64_t> parts = {};  ///< How many parts the batch is split into.
    Accelerators accelerators = {};     ///< If there are any, only the fastest instruction set is tested.
    int steps = 0;                      ///< How far integers may differ, for a device with its own rounding.
    std::vector<cpu::Isa> isas = isas_to_test();
  };

  /// Compiles the graph for each instruction set of this CPU, and runs it twice on one thread and on three.
  void expect_agreement(const std::vector<ValueId>& outputs, const Expectation& given);

 private:
  ValueId add_node(std::shared_ptr<const Op> op, std::vector<ValueId> inputs, const std::optional<ElementType>& type);
  std::shared_ptr<std::byte> random_elements(const Value& value, float low, float high);

  std::mt19937 random_;
  Graph graph_;
  std::vector<std::shared_ptr<std::byte>> inputs_;
};

/// A device that takes the CPU back end's place in every test of random graphs.
struct Substitute {
  int most_seeds = 0;
  std::function<RandomGraph::Expectation(const Graph& graph, const RandomGraph::Expectation& of_cpu)> expectation;
};
inline std::optional<Substitute> substitute;

/// Calls `check` with a fresh graph for each seed below `count`, and stops at the first that fails.
void for_seeds(int count, const std::function<void(RandomGraph&)>& check);

}  // namespace junco
