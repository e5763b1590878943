#pragma once

#include <atomic>
#include <cstdint>

/// This namespace counts and predicts the bytes that a rank sends from host memory.
namespace stoker::traffic {

/// An all-reduce of up to this many bytes sends the whole tensor to every rank, because a second round of messages
/// would cost more.
inline constexpr int64_t kSmallBytes = 16384;

/// Returns the bytes that one rank sends in a reduce-scatter or an all-gather of a tensor of `bytes` bytes.
constexpr int64_t of_parts(int64_t bytes, int64_t ranks) { return bytes - bytes / ranks; }
/// Returns the bytes that one rank sends in an all-reduce of a tensor of `bytes` bytes.
constexpr int64_t of_all_reduce(int64_t bytes, int64_t ranks) {
  return bytes <= kSmallBytes ? bytes * (ranks - 1) : 2 * of_parts(bytes, ranks);
}

namespace detail {
inline std::atomic<int64_t> sent = 0;
}

inline void count(int64_t bytes) { detail::sent += bytes; }
/// Returns the bytes that this process has sent since it started.
inline int64_t sent() { return detail::sent; }

}  // namespace stoker::traffic
