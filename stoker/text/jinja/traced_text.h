#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::jinja {

/// A string that remembers which of its bytes came from which input, however a template cuts and joins it. Bytes that
/// the template itself wrote have no origin. Appending throws if the string would exceed `kMaxBytes`.
class TracedText {
 public:
  /// The bytes from `begin` up to `end` came from the input with the number `origin`.
  struct Span {
    size_t begin;
    size_t end;
    size_t origin;
  };

  TracedText() = default;
  explicit TracedText(std::string bytes);
  TracedText(std::string bytes, size_t origin);

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  /// Returns the spans, which are sorted, disjoint and not empty.
  const std::vector<Span>& spans() const { return spans_; }

  void reserve(size_t size) { bytes_.reserve(size); }
  void append(std::string_view bytes);
  void append(const TracedText& other) { append(other, 0, other.size()); }
  /// Appends the bytes of `other` from `begin` up to `end`.
  void append(const TracedText& other, size_t begin, size_t end);
  TracedText slice(size_t begin, size_t end) const;

  /// Applies `change` to each span and to each gap between spans. The results keep their origins.
  TracedText transformed(const std::function<std::string(std::string_view)>& change) const;

 private:
  void add_span(Span span);

  std::string bytes_;
  std::vector<Span> spans_;
};

}  // namespace stoker::jinja
