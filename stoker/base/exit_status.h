#pragma once

namespace stoker {

inline constexpr int kFailure = 1;
inline constexpr int kBadInput = 2;
/// Plus the signal's number.
inline constexpr int kSignalBase = 128;

// Only a launcher of ours sees these two. Everyone else gets `kFailure`.

/// A failure that a restart would only repeat.
inline constexpr int kLastingFailure = 3;
/// Memory ran out, and a restart will take smaller micro-batches.
inline constexpr int kPassingShortage = 4;

}  // namespace stoker
