#include "stoker/base/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace stoker {

Random Random::fork(std::string_view purpose) const {
  Random child = fork(-static_cast<int64_t>(purpose.size()) - 1);
  for (const char c : purpose) child = child.fork(static_cast<unsigned char>(c));
  return child;
}

float Random::normal(int64_t i) const {
  // Box-Muller, on two 24-bit pieces of one draw.
  const uint64_t draw = bits(i);
  const float radius = static_cast<float>((draw >> 40) + 1) * 0x1p-24F;
  const float turn = static_cast<float>(draw & 0xffffff) * 0x1p-24F;
  return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi_v<float> * turn);
}

/// The formula is from Devroye, "Random variate generation in one line of code".
double Random::symmetric_beta(int64_t i, double alpha) const {
  const Random draws = fork(i);
  const double cosine = std::cos(2 * std::numbers::pi * draws.uniform(0));
  const double spread = (std::pow(1 - draws.uniform(1), -1 / alpha) - 1) * cosine * cosine;
  return 0.5 + std::copysign(0.5, cosine) / std::sqrt(1 + 1 / spread);
}

int64_t Random::permute(int64_t i, int64_t count) const {
  // A Feistel network permutes the integers below the next power of four. Applying it again until the value is in range
  // (cycle walking) restricts it to [0, count). Halves of fewer than three bits would mix too slowly.
  constexpr int64_t kRounds = 8;
  const int half = std::max(3, (static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))) + 1) / 2);
  const int64_t mask = (int64_t{1} << half) - 1;
  do {
    int64_t left = i >> half;
    int64_t right = i & mask;
    for (int64_t round = 0; round < kRounds; ++round) {
      left ^= static_cast<int64_t>(bits(right * kRounds + round)) & mask;
      std::swap(left, right);
    }
    i = (left << half) | right;
  } while (i >= count);
  return i;
}

}  // namespace stoker
