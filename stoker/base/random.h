#pragma once

#include <cstdint>
#include <string_view>

namespace stoker {

/// A counter-based random number generator: draw `i` is a pure function of the key and `i`.
///
/// A key is derived from the purpose of the numbers, as in `Random(seed).fork("shuffle").fork(epoch)`, and never from a
/// rank or a thread. So there is no state to save or share, and a result does not depend on who draws it or when. The
/// bits come from SplitMix64.
class Random {
 public:
  explicit constexpr Random(uint64_t key) : key_(key) {}

  /// Returns an independent generator for a numbered part, such as an epoch, or for a named purpose.
  constexpr Random fork(int64_t part) const { return Random(mix(mix(key_ ^ kForkSalt) + bits(part))); }
  Random fork(std::string_view purpose) const;

  /// Returns draw `i` as 64 random bits.
  constexpr uint64_t bits(int64_t i) const { return mix(key_ + (static_cast<uint64_t>(i) + 1) * kGoldenGamma); }

  /// Returns draw `i` as a uniform number in [0, 1), or in [low, high).
  constexpr double uniform(int64_t i) const { return static_cast<double>(bits(i) >> 11) * 0x1p-53; }
  constexpr double uniform(int64_t i, double low, double high) const { return low + (high - low) * uniform(i); }
  /// Returns draw `i` as a uniform integer in [0, count).
  constexpr int64_t below(int64_t i, int64_t count) const {
    return static_cast<int64_t>(bits(i) % static_cast<uint64_t>(count));
  }
  /// Returns draw `i` from the normal distribution with mean 0 and variance 1.
  float normal(int64_t i) const;

  /// Returns draw `i` from the distribution Beta(alpha, alpha).
  double symmetric_beta(int64_t i, double alpha) const;

  /// Returns element `i` of a random permutation of [0, count), in constant time and memory.
  int64_t permute(int64_t i, int64_t count) const;

 private:
  static constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;
  static constexpr uint64_t kForkSalt = 0x53746f6b65722121;

  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

}  // namespace stoker
