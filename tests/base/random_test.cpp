#include "stoker/base/random.h"

#include <set>

#include "tests/support/checks.h"

namespace stoker::test {
namespace {

TEST(Random, GivesSplitMix64sPublishedSequence) {
  const Random random(1234567);
  EXPECT_EQ(random.bits(0), 6457827717110365317U);
  EXPECT_EQ(random.bits(1), 3203168211198807973U);
  EXPECT_EQ(random.bits(4), 16408922859458223821U);
}

TEST(Random, ForksAreDistinctAndDependOnOrder) {
  std::set<uint64_t> draws;
  for (int64_t a = 0; a < 40; ++a) {
    for (int64_t b = 0; b < 40; ++b) {
      draws.insert(
          {Random(0).fork(a).fork(b).bits(0), Random(a).fork(b).bits(0), Random(a).fork(std::to_string(b)).bits(0)});
    }
  }
  EXPECT_EQ(draws.size(), 3 * 40 * 40);
}

TEST(Random, NormalDrawsHaveTheRightMoments) {
  std::vector<float> draws(200'000);
  for (int64_t i = 0; float& draw : draws) draw = Random(3).normal(i++);
  const at::Tensor x = at::tensor(draws, at::kFloat);
  EXPECT_NEAR(x.mean().item<double>(), 0, 0.01);
  EXPECT_NEAR(x.var().item<double>(), 1, 0.015);
  EXPECT_NEAR(x.pow(4).mean().item<double>(), 3, 0.08);
}

TEST(Random, PermutesAnyCount) {
  for (const int64_t count : {1, 2, 3, 63, 64, 65, 1000, 4097}) {
    std::set<int64_t> seen;
    for (int64_t i = 0; i < count; ++i) seen.insert(Random(count).permute(i, count));
    EXPECT_EQ(std::ssize(seen), count);
    EXPECT_EQ(*seen.begin(), 0);
    EXPECT_EQ(*seen.rbegin(), count - 1);
  }
}

TEST(Random, EveryOrderIsEquallyLikely) {
  constexpr int64_t kEach = 1000;
  std::map<int64_t, int64_t> orders;
  for (int64_t trial = 0; trial < 24 * kEach; ++trial) {
    const Random random = Random(7).fork(trial);
    ++orders[16 * random.permute(0, 4) + 4 * random.permute(1, 4) + random.permute(2, 4)];
  }
  double chi_square = 0;
  for (const auto& [order, count] : orders) chi_square += std::pow(count - kEach, 2) / kEach;
  EXPECT_EQ(orders.size(), 24);
  EXPECT_LT(chi_square, 49.7);  // The 99.9th percentile for 23 degrees of freedom.
}

}  // namespace
}  // namespace stoker::test
