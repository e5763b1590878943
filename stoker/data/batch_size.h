#pragma once

#include "stoker/config/codec.h"

namespace stoker {

/// A batch size in samples (`128`) or in tokens (`4096 tokens`). A size in tokens includes padding: every sample counts
/// as being as long as the longest one in its batch.
struct BatchSize {
  int64_t count = 0;
  bool in_tokens = false;

  /// Returns how many samples of `length` tokens fit in a batch, which is at least one.
  int64_t samples_of_length(int64_t length) const { return in_tokens ? std::max<int64_t>(1, count / length) : count; }
  std::string str() const { return fmt::format("{}{}", count, in_tokens ? " tokens" : ""); }
};

template <>
struct Codec<BatchSize> {
  static std::string expected() {
    return "a whole number, or for translation and language models one such as 4096 tokens";
  }
  static void read(const Source& source, const Registry& registry, BatchSize& target);
  static Value write(const BatchSize& size, Selection /*selection*/) { return Value::scalar(size.str()); }
};

}  // namespace stoker
