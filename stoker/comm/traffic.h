#pragma once

#include <atomic>
#include <cstdint>

/// The bytes that a rank sends from the host's memory.
namespace stoker::traffic {

/// Up to this, a second round of messages costs more than sending everything to everyone.
inline constexpr int64_t kSmallBytes = 16384;

/// For a reduce-scatter or an all-gather of a tensor of that size.
constexpr int64_t of_parts(int64_t bytes, int64_t ranks) { return bytes - bytes / ranks; }
constexpr int64_t of_all_reduce(int64_t bytes, int64_t ranks) {
  return bytes <= kSmallBytes ? bytes * (ranks - 1) : 2 * of_parts(bytes, ranks);
}

namespace detail {
inline std::atomic<int64_t> sent = 0;
}

inline void count(int64_t bytes) { detail::sent += bytes; }
/// Since the process began.
inline int64_t sent() { return detail::sent; }

}  // namespace stoker::traffic
