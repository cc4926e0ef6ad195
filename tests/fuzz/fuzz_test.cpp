// A short, seeded run of each of the fuzzer's targets.

#include <gtest/gtest.h>

#include "fuzz/target.h"

namespace junco::fuzz {
namespace {

class Fuzz : public testing::TestWithParam<Target> {};

TEST_P(Fuzz, MutantsAreAcceptedOrRefused) {
  constexpr int count = 3000;
  const Target& target = GetParam();
  const std::vector<std::string> seeds = target.seeds();
  ASSERT_FALSE(seeds.empty());
  Choices choices(0);
  int accepted = 0;
  for (int i = 0; i < count; ++i) {
    const std::string& donor = choices.among(seeds);
    accepted += target.accepts(target.mutate(seeds[i % seeds.size()], donor, choices)) ? 1 : 0;
  }
  // Mutants that were all refused would only have tried the first checks.
  EXPECT_GT(accepted, count / 10);
  EXPECT_LT(accepted, count);
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(all_targets()), [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace junco::fuzz
