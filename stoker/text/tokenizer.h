#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Turns text into token ids and back. Several threads may use a tokenizer at once.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// Returns the number of ids.
  virtual int64_t size() const = 0;
  /// Returns the token of each id.
  virtual std::vector<std::string> tokens() const = 0;

  /// Returns the ids of `text`, without the special tokens that a model's input starts or ends with.
  virtual std::vector<int32_t> encode(std::string_view text) const = 0;
  /// Returns the text that `ids` stand for, without special tokens. The text may have line breaks.
  virtual std::string decode(std::span<const int32_t> ids) const = 0;

  /// Returns the files, by name, from which other libraries load the same tokenizer. `max_length` is the longest input
  /// that the model was trained on.
  virtual std::map<std::string, std::string> files(int64_t max_length) const = 0;
};

}  // namespace stoker
