#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/range.h"

namespace stoker::bpe {

/// A regular expression from a `tokenizer.json`. Several threads may use one at once.
///
/// The file's author wrote it for Oniguruma, and ICU runs it here. So syntax to which the two libraries give different
/// meanings is refused.
class Pattern {
 public:
  /// Compiles `source`. `file` names the file that it came from, for errors.
  Pattern(std::string source, std::string file);

  const std::string& source() const { return source_; }

  /// Returns the byte ranges of all matches, from left to right. The work is limited in proportion to the text's
  /// length, and an expression that needs more causes an `InputError`.
  std::vector<Range> find_all(std::string_view text) const;

 private:
  struct Compiled;

  [[noreturn]] void refuse(std::string_view problem) const;

  std::string source_;
  std::string file_;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace stoker::bpe
