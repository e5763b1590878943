#pragma once

namespace stoker::cli {

inline constexpr int kFailure = 1;
inline constexpr int kBadInput = 2;
/// A failure that a restart would only repeat. Only a launcher of ours sees it, and passes on `kFailure`.
inline constexpr int kLastingFailure = 3;
/// Plus the signal's number.
inline constexpr int kSignalled = 128;

}  // namespace stoker::cli
