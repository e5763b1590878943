#include "stoker/formats/text_file.h"

#include <unicode/unistr.h>

#include "stoker/base/error.h"
#include "stoker/base/log.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

constexpr size_t kPiece = 1 << 16;
constexpr std::string_view kMark = "\ufeff";

bool is_utf16(std::string_view start) { return start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"); }

std::string decode(const std::string& bytes, const char* encoding) {
  std::string text;
  return icu::UnicodeString(bytes.data(), static_cast<int32_t>(bytes.size()), encoding).toUTF8String(text);
}

/// Appends a piece. False at the end.
bool read_more(ByteStream& stream, std::string& bytes) {
  if (std::ssize(bytes) > kMaxTextBytes) {
    throw InputError("{} has more than {} in one piece; split it, or save it as UTF-8 in shorter lines",
                     stream.path().string(), format_bytes(kMaxTextBytes));
  }
  const std::string piece = stream.read(kPiece);
  bytes += piece;
  return !piece.empty();
}

std::string read_rest(ByteStream& stream, std::string bytes) {
  while (read_more(stream, bytes)) {
  }
  return bytes;
}

}  // namespace

std::string read_text(const fs::path& path) {
  if (const int64_t size = File::open(path).size(); size > kMaxTextBytes) {
    throw InputError("{} has {}, and such a file may have {}; split it", path.string(),
                     format_bytes(static_cast<double>(size)), format_bytes(kMaxTextBytes));
  }
  ByteStream stream(path);
  std::string text = read_rest(stream, "");
  if (is_utf16(text)) text = decode(text, "UTF-16");
  if (text.find('\0') != std::string::npos)
    throw InputError("{} is not text; save it as CSV or plain text, in UTF-8", path.string());
  if (!is_utf8(text)) {
    log::warn("{} is not UTF-8, so it is read as Windows-1252; if that is wrong, save it as UTF-8", path.string());
    text = decode(text, "windows-1252");
  }
  std::string plain;
  for (size_t i = text.starts_with(kMark) ? kMark.size() : 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

LineReader::LineReader(const fs::path& path) : stream_(path), buffer_(stream_.read(kPiece)) {
  if (is_utf16(buffer_)) buffer_ = decode(read_rest(stream_, buffer_), "UTF-16");
  if (buffer_.starts_with(kMark)) start_ = kMark.size();
  for (size_t seen = 0; buffer_.find_first_of("\r\n", seen) == std::string::npos;) {
    seen = buffer_.size();
    if (!read_more(stream_, buffer_)) return;
  }
  if (buffer_.find('\n') == std::string::npos) read_more(stream_, buffer_);
  if (buffer_.find('\n') == std::string::npos) ending_ = '\r';
}

std::optional<std::string> LineReader::next() {
  size_t end = buffer_.find(ending_, start_);
  while (end == std::string::npos) {
    buffer_.erase(0, std::exchange(start_, 0));
    const size_t searched = buffer_.size();
    if (!read_more(stream_, buffer_)) break;
    end = buffer_.find(ending_, searched);
  }
  if (start_ >= buffer_.size()) return std::nullopt;
  end = std::min(end, buffer_.size());
  std::string line = buffer_.substr(start_, end - start_);
  line.erase(line.find_last_not_of('\r') + 1);
  start_ = std::min(buffer_.size(), end + 1);
  ++number_;
  if (!is_utf8(line) || line.find('\0') != std::string::npos)
    throw InputError("{}:{}: this line is not UTF-8 text; save the file as UTF-8", stream_.path().string(), number_);
  return line;
}

}  // namespace stoker
