#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/range.h"

namespace stoker::bpe {

/// A rewritten copy of a text, which can trace each of its offsets back to that source.
class EditedText {
 public:
  /// Returns `source` in Unicode's normalisation form C.
  static EditedText composed(std::string_view source);
  /// Returns `source` with `kSpaceMark` in place of each space.
  static EditedText with_space_marks(std::string_view source);
  static EditedText with_prefix(std::string_view prefix, std::string_view source);

  const std::string& text() const { return text_; }
  /// Returns the offset in the source that corresponds to `offset` in `text()`. It never falls as `offset` grows.
  int64_t source_offset(int64_t offset) const;

 private:
  struct Edit {
    Range source;
    Range result;
  };

  /// Copies the source up to the start of `range`, and then appends `replacement` in place of that range.
  void replace(std::string_view source, Range range, std::string_view replacement);
  /// Copies the source from the end of the last edit up to `end`.
  void copy_up_to(std::string_view source, size_t end);

  std::string text_;
  std::vector<Edit> edits_;
};

}  // namespace stoker::bpe
