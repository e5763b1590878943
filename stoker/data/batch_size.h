#pragma once

#include "stoker/base/codec.h"

namespace stoker {

/// `128` samples, or `4096 tokens`: as many samples as would hold that many if all were as long as the longest.
struct BatchSize {
  int64_t count = 0;
  bool in_tokens = false;

  /// At least one.
  int64_t samples_of_length(int64_t length) const { return in_tokens ? std::max<int64_t>(1, count / length) : count; }
  std::string str() const { return fmt::format("{}{}", count, in_tokens ? " tokens" : ""); }
};

template <>
struct Codec<BatchSize> {
  static std::string expected() { return "a whole number, or for translation one such as 4096 tokens"; }
  static void read(const Source& source, const Registry& registry, BatchSize& target);
  static Value write(const BatchSize& size, Selection /*selection*/) { return Value::scalar(size.str()); }
};

}  // namespace stoker
