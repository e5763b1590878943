#pragma once

#include <cstdint>
#include <vector>

namespace stoker::bpe {

/// The tokens of a text.
struct Tokens {
  std::vector<int32_t> ids;
  std::vector<int64_t> ends;  ///< The byte offset in the text at which each token ends. It may be inside a character.
};

}  // namespace stoker::bpe
