#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "base/resource_budget.h"
#include "ops/nn/hadamard.h"
#include "ops/nn/matmul.h"
#include "passes/passes.h"

namespace junco {
namespace {

/// Sylvester's matrix of size 2n is [H, H; H, -H], where H is that of size n. So each row repeats an earlier one, with
/// the signs of alternate runs changed. It is symmetric.
bool is_hadamard_matrix(const float* matrix, uint64_t size) {
  const float entry = matrix[0];
  if (!(std::abs(entry * std::sqrt(static_cast<double>(size)) - 1) < 2e-7)) return false;
  if (!std::all_of(matrix, matrix + size, [entry](float x) { return x == entry; })) return false;
  ResourceBudget::spend(static_cast<double>(size * size));
  for (uint64_t row = 1; row < size; ++row) {
    const auto run = static_cast<uint32_t>(std::bit_floor(row));
    const float* earlier = matrix + (row - run) * size;
    const float* own = matrix + row * size;
    int differences = 0;
    for (uint32_t i = 0; i < size; ++i) differences += own[i] != ((i & run) != 0 ? -earlier[i] : earlier[i]) ? 1 : 0;
    if (differences > 0) return false;
  }
  return true;
}

}  // namespace

void fuse_hadamard(Graph& graph) {
  std::map<std::pair<const float*, int64_t>, bool> verdicts;  // Layers share their matrices.
  for (Node& node : graph.nodes) {
    if (node.input(1) == no_value || node.input(2) != no_value) continue;
    const Value& matrix = graph[node.inputs[1]];
    const int64_t size = matrix.shape.back();
    if (!matrix.constant || !matrix.type.is_float() || matrix.shape != Shape{size, size} ||
        !std::has_single_bit<uint64_t>(size) || node.as<MatMul>() == nullptr) {
      continue;
    }
    const auto [verdict, is_new] = verdicts.try_emplace({matrix.data<float>(), size});
    if (is_new) verdict->second = is_hadamard_matrix(matrix.data<float>(), size);
    if (!verdict->second) continue;
    node.op = std::make_shared<Hadamard>(size);
    node.inputs.resize(1);
  }
}

}  // namespace junco
