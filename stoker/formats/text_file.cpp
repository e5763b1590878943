#include "stoker/formats/text_file.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/formats/byte_stream.h"

namespace stoker {
namespace {

constexpr std::string_view kByteOrderMark = "\ufeff";

LineReader::ReadBytes bytes_of_file(const fs::path& path) {
  constexpr size_t kChunkBytes = 1 << 16;
  return [stream = std::make_shared<ByteStream>(path)] { return stream->read(kChunkBytes); };
}

/// Returns whether lone carriage returns outnumber line feeds, or nothing if the text has no line ending yet.
std::optional<bool> mostly_ends_at_returns(std::string_view text) {
  const int64_t feeds = std::ranges::count(text, '\n');
  int64_t returns = 0;
  for (size_t i = 0; i + 1 < text.size(); ++i)
    returns += text[i] == '\r' && text[i + 1] != '\n' && text[i + 1] != '\r' ? 1 : 0;
  return feeds + returns == 0 ? std::nullopt : std::optional(returns > feeds);
}

}  // namespace

LineReader::LineReader(const fs::path& path, const Encoding& encoding)
    : LineReader(path.string(), bytes_of_file(path), encoding) {}

LineReader::LineReader(std::string name, ReadBytes read, Encoding encoding)
    : name_(std::move(name)), read_(std::move(read)), encoding_(std::move(encoding)) {}

size_t LineReader::find_end(size_t from) const {
  return ends_at_returns_.value_or(false) ? buffer_.find_first_of("\r\n", from) : buffer_.find('\n', from);
}

bool LineReader::fill() {
  if (is_invalid_) refuse_line("has bytes that are not");
  if (is_at_end_) return false;
  if (std::ssize(buffer_) > kMaxTextBytes)
    throw InputError("{}:{}: this line has more than {}; split it", name_, number_ + 1, format_bytes(kMaxTextBytes));
  const std::string bytes = read_();
  if (!decoder_) {
    if (bytes.starts_with("PK\3\4"))
      throw InputError("{} is not text but a zip archive or an Excel workbook; unpack it, or save it as CSV", name_);
    decoder_.emplace(encoding_, bytes);
  }
  const size_t old_size = buffer_.size();
  is_at_end_ = bytes.empty();
  is_invalid_ = !decoder_->decode(bytes, buffer_);
  if (!ends_at_returns_)
    ends_at_returns_ = mostly_ends_at_returns(std::string_view(buffer_).substr(std::max<size_t>(old_size, 1) - 1));
  return true;
}

std::optional<std::string> LineReader::next() {
  size_t end = find_end(start_);
  while (end == std::string::npos) {
    buffer_.erase(0, std::exchange(start_, 0));
    const size_t searched = std::max<size_t>(buffer_.size(), 1) - 1;
    const bool knew_line_ends = ends_at_returns_.has_value();
    if (!fill()) break;
    end = find_end(knew_line_ends == ends_at_returns_.has_value() ? searched : 0);
  }
  if (start_ >= buffer_.size()) return std::nullopt;
  end = std::min(end, buffer_.size());
  std::string line = buffer_.substr(start_, end - start_);
  start_ = std::min(buffer_.size(), end + 1);
  if (std::exchange(follows_return_, buffer_[end] == '\r') && line.empty() && buffer_[end] == '\n') return next();

  line.erase(line.find_last_not_of('\r') + 1);
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());  // Concatenated files have several marks.
  if (line.find('\0') != std::string::npos)
    refuse_line("has a zero byte, as UTF-16 without a byte-order mark does, so it is not");
  ++number_;
  return line;
}

void LineReader::refuse_line(std::string_view problem) const {
  const std::string name = decoder_ ? decoder_->name() : encoding_.name;
  throw InputError("{}:{}: this line {} {} text; save the file as UTF-8{}", name_, number_ + 1, problem,
                   name == "utf-8" ? "UTF-8" : name,
                   encoding_.option.empty()
                       ? ""
                       : fmt::format(", or set {} to its encoding, such as windows-1252", encoding_.option));
}

std::string read_text(const fs::path& path, int64_t limit) {
  const auto check_size = [&](int64_t size) {
    if (size > limit) {
      throw InputError("{} has more than {}, the limit for such a file; check that it is the right file", path.string(),
                       format_bytes(static_cast<double>(limit)));
    }
  };
  if (fs::is_regular_file(path)) check_size(static_cast<int64_t>(fs::file_size(path)));
  std::string text;
  for (LineReader lines(path); const auto line = lines.next();) {
    check_size(std::ssize(text += *line));
    text += '\n';
  }
  std::ranges::replace(text, '\r', '\n');  // A file that was edited on several systems may mix its line ends.
  return text;
}

}  // namespace stoker
