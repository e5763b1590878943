#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stoker/base/files.h"
#include "stoker/formats/encoding.h"

namespace stoker {

/// The maximum size of a line, and of a text file that is read whole.
inline constexpr int64_t kMaxTextBytes = 1'000'000'000;

/// Reads text of any size, a line at a time, as UTF-8 without byte-order marks. All text that Stoker reads comes
/// through this class. A line that is invalid in its encoding causes an error that gives the line number.
///
/// A line ends with LF, with or without CRs before it. A lone CR is part of its line, so that a stray one cannot split
/// a sentence, unless most lines in the first 64 kB end with a lone CR.
class LineReader {
 public:
  /// A function that returns the next chunk of bytes, or an empty string at the end.
  using ReadBytes = std::function<std::string()>;

  /// Reads a file, and decompresses it on the fly if it is gzip.
  explicit LineReader(const fs::path& path, const Encoding& encoding = {});
  /// Reads a stream, which is called `name` in error messages. `read` is called only when no complete line is buffered.
  LineReader(std::string name, ReadBytes read, Encoding encoding);

  /// Returns the next line without its line ending, or nothing at the end of the text.
  std::optional<std::string> next();
  /// Whether `next` can return a line without reading more.
  bool has_line_ready() const { return find_end(start_) != std::string::npos; }

  const std::string& name() const { return name_; }
  /// Returns the number, counting from 1, of the line that `next` returned last.
  int64_t number() const { return number_; }

 private:
  size_t find_end(size_t from) const;
  /// Appends a chunk to the buffer, and returns false at the end of the input.
  bool fill();
  [[noreturn]] void refuse_line(std::string_view problem) const;

  std::string name_;
  ReadBytes read_;
  Encoding encoding_;
  std::optional<TextDecoder> decoder_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t number_ = 0;
  std::optional<bool> ends_at_returns_;  // The first chunk that has a line ending decides this.
  bool follows_return_ = false;
  bool is_at_end_ = false;
  bool is_invalid_ = false;  // An invalid byte follows the buffer.
};

/// Returns a whole Unicode file with `\n` after each line. A file of more than `limit` bytes is refused.
std::string read_text(const fs::path& path, int64_t limit = kMaxTextBytes);

}  // namespace stoker
