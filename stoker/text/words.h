#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Cleans UTF-8 text and cuts it at spaces, punctuation and Chinese characters, as BERT does before WordPiece.
/// `lowercase` also strips accents.
std::vector<std::string> split_words(std::string_view text, bool lowercase);

}  // namespace stoker
