#pragma once

#include <cstdint>
#include <string_view>

namespace stoker {

/// Counter-based random numbers: draw `i` is a pure function of the key and `i`.
///
/// A key is derived from what the numbers are for, as in `Random(seed).fork("shuffle").fork(epoch)`, and
/// never from a rank or a thread. So there is no state to save or share, and the result does not depend on
/// who draws it or when. The bits are SplitMix64's.
class Random {
 public:
  explicit constexpr Random(uint64_t key) : key_(key) {}

  /// An independent generator for one part or purpose.
  constexpr Random fork(int64_t part) const { return Random(mix(mix(key_ ^ kForkSalt) + bits(part))); }
  Random fork(std::string_view purpose) const;

  constexpr uint64_t bits(int64_t i) const { return mix(key_ + (static_cast<uint64_t>(i) + 1) * kGoldenGamma); }

  /// In [0, 1).
  constexpr double uniform(int64_t i) const { return static_cast<double>(bits(i) >> 11) * 0x1p-53; }
  constexpr double uniform(int64_t i, double low, double high) const { return low + (high - low) * uniform(i); }
  /// In [0, count).
  constexpr int64_t below(int64_t i, int64_t count) const {
    return static_cast<int64_t>(bits(i) % static_cast<uint64_t>(count));
  }
  /// With mean 0 and variance 1.
  float normal(int64_t i) const;

  /// From Beta(alpha, alpha).
  double symmetric_beta(int64_t i, double alpha) const;

  /// Element `i` of a permutation of [0, count), in constant time and memory.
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
