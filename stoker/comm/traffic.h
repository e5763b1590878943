#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

/// This namespace counts and predicts what a rank sends to other ranks.
namespace stoker::traffic {

/// An all-reduce of up to this many bytes sends the whole tensor in each round, because more rounds would cost more.
inline constexpr int64_t kSmallBytes = 16384;

/// What some communication costs one rank.
struct Cost {
  int64_t bytes = 0;
  int64_t rounds = 0;  ///< The times that the rank waits for the network's latency. Only estimates count them.

  Cost& operator+=(const Cost& other) { return *this = *this + other; }
  friend Cost operator+(const Cost& a, const Cost& b) { return {a.bytes + b.bytes, a.rounds + b.rounds}; }
  friend Cost operator-(const Cost& a, const Cost& b) { return {a.bytes - b.bytes, a.rounds - b.rounds}; }
  friend Cost operator*(int64_t times, const Cost& cost) { return {times * cost.bytes, times * cost.rounds}; }
};

/// Returns the depth of a binary tree over the ranks, which is the base-2 logarithm of their number, rounded up.
constexpr int64_t depth(int64_t ranks) { return std::bit_width(static_cast<uint64_t>(ranks - 1)); }

/// Returns the cost of a reduce-scatter or an all-gather of a tensor of `bytes` bytes.
constexpr Cost of_parts(int64_t bytes, int64_t ranks) { return {bytes - bytes / ranks, bytes > 0 ? depth(ranks) : 0}; }
/// Returns the cost of an all-reduce of a tensor of `bytes` bytes.
inline Cost of_all_reduce(int64_t bytes, int64_t ranks) {
  return bytes <= kSmallBytes ? depth(ranks) * Cost{bytes, 1} : 2 * of_parts(bytes, ranks);
}

namespace detail {
inline std::atomic<int64_t> bytes = 0;
inline std::atomic<int64_t> rounds = 0;
}  // namespace detail

inline void count(const Cost& cost) {
  detail::bytes += cost.bytes;
  detail::rounds += cost.rounds;
}
/// Returns what this process has sent since it started.
inline Cost sent() { return {detail::bytes, detail::rounds}; }

}  // namespace stoker::traffic
