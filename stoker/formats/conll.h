#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/formats/encoding.h"

namespace stoker {

/// A sentence with a tag for each word.
struct TaggedSentence {
  int64_t line = 0;  ///< The line on which it starts.
  std::vector<std::string> words;
  std::vector<std::string> tags;
};

/// The columns of a CoNLL file to read, counted from 0.
struct ConllColumns {
  size_t word = 0;
  std::optional<size_t> tag;  ///< By default it is the last one.
};

/// Calls `visit` with each sentence of a file that has a word on each line, with its columns separated by tabs or
/// spaces, and a blank line after each sentence. It skips a heading, `-DOCSTART-` lines, comments before a sentence,
/// and CoNLL-U's lines for ranges of words.
void read_conll(const fs::path& path, const Encoding& encoding, ConllColumns columns,
                const std::function<void(TaggedSentence)>& visit);

}  // namespace stoker
