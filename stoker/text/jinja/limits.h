#pragma once

#include <cstddef>

#include "stoker/base/error.h"

/// A template comes from the internet, so these limits bound the time, the memory and the stack that it can use.
namespace stoker::jinja {

inline constexpr size_t kMaxSourceBytes = 1 << 20;
/// The largest string, list or output.
inline constexpr size_t kMaxBytes = 16 << 20;
/// The bytes that an item of a list or a dictionary counts as, besides its contents.
inline constexpr size_t kItemBytes = 64;
/// The most keys of a dictionary or a namespace, which are searched one by one.
inline constexpr size_t kMaxKeys = 128;
/// The longest `range()`, which is the same as in Jinja's sandbox.
inline constexpr size_t kMaxRange = 100'000;
/// The deepest nesting of tags and brackets in the source, and of lists and dictionaries in a value.
inline constexpr int kMaxNesting = 64;
/// The most expressions and statements that can be in progress at once, through all calls of macros.
inline constexpr int kMaxRecursion = 256;
inline constexpr size_t kMaxSteps = 10'000'000;
inline constexpr size_t kBytesPerStep = 32;

/// Throws if a value of this size must not be built.
inline void check_size(size_t bytes) {
  if (bytes > kMaxBytes) throw InputError("a string, a list or the output is larger than {} MiB", kMaxBytes >> 20);
}

/// Counts the work of one rendering, and throws when that exceeds `kMaxSteps`.
class Budget {
 public:
  /// Counts one step that reads or writes `bytes`.
  void spend(size_t bytes = 0) {
    steps_ += 1 + bytes / kBytesPerStep;
    if (steps_ > kMaxSteps) throw InputError("the template takes more than {} steps", kMaxSteps);
  }

 private:
  size_t steps_ = 0;
};

/// Adds one to a depth for as long as it lives, and throws if the depth would exceed `limit`.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit) : depth_(depth) {
    if (depth >= limit) throw InputError("the template is nested more than {} levels deep", limit);
    ++depth_;
  }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
  ~DepthGuard() { --depth_; }

 private:
  int& depth_;
};

}  // namespace stoker::jinja
