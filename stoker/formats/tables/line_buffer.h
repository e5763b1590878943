#pragma once

#include <deque>
#include <string>

#include "stoker/formats/text_file.h"

namespace stoker {

/// A file's lines, with as much lookahead as a reader needs. The file is read only once, so it may be a pipe.
class LineBuffer {
 public:
  LineBuffer(const fs::path& path, const Encoding& encoding) : reader_(path, encoding) {}

  /// Returns the line that is `ahead` lines after the current one, or null past the end of the file. The pointer is
  /// valid until that line is dropped.
  const std::string* peek(size_t ahead) {
    while (lines_.size() <= ahead) {
      std::optional<std::string> line = reader_.next();
      if (!line) return nullptr;
      lines_.push_back(std::move(*line));
    }
    return &lines_[ahead];
  }

  /// Advances by `count` lines, which `peek` must have read already.
  void drop(size_t count) {
    lines_.erase(lines_.begin(), lines_.begin() + static_cast<ptrdiff_t>(count));
    number_ += static_cast<int64_t>(count);
  }

  const std::string& name() const { return reader_.name(); }
  /// Returns the current line's number, counting from 1.
  int64_t number() const { return number_; }
  /// Returns "FILE:LINE" for the current line.
  std::string place() const { return fmt::format("{}:{}", name(), number_); }

 private:
  LineReader reader_;
  std::deque<std::string> lines_;
  int64_t number_ = 1;
};

}  // namespace stoker
