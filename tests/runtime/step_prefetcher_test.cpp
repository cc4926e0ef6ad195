#include "runtime/step_prefetcher.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "ops/elementwise/binary.h"
#include "runtime/program.h"
#include "support/random_graph.h"

namespace junco {
namespace {

bool covers(std::span<const uintptr_t> lines, const void* address) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  return std::ranges::any_of(lines, [&](uintptr_t line) { return line <= at && at < line + buffer_alignment; });
}

TEST(StepPrefetcher, ListsAStepAndItsConstantsUnlessTheyAreLarge) {
  for (const int64_t columns : {100, 10000}) {
    RandomGraph g(0);
    const ValueId rows = g.input({}, {3, columns});
    const ValueId scales = g.constant({}, {columns});
    const ValueId scaled = g.add(Binary(BinaryKind::multiply), {rows, scales});
    Graph graph = g.graph();
    graph.outputs = {scaled};
    WeightCache weights;
    const Program program = compile_program(graph, cpu::chosen_isa(), weights);
    ASSERT_EQ(program.steps.size(), 1);

    const StepPrefetcher prefetcher(graph, program.steps, program.memory);
    const std::span<const uintptr_t> lines = prefetcher.lines_of(0);
    const Step& step = *program.steps[0];
    EXPECT_TRUE(covers(lines, &step) && covers(lines, &step.cycles) && covers(lines, step.inputs.data()));
    EXPECT_EQ(covers(lines, graph[scales].data<float>() + columns - 1), columns == 100);
  }
}

}  // namespace
}  // namespace junco
