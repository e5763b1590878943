#include "stoker/text/jinja/traced_text.h"

#include <algorithm>

#include "stoker/text/jinja/limits.h"

namespace stoker::jinja {

TracedText::TracedText(std::string bytes) : bytes_(std::move(bytes)) { check_size(size()); }

TracedText::TracedText(std::string bytes, size_t origin) : TracedText(std::move(bytes)) {
  add_span({0, size(), origin});
}

void TracedText::append(std::string_view bytes) {
  check_size(size() + bytes.size() + spans_.size() * sizeof(Span));
  bytes_ += bytes;
}

void TracedText::append(const TracedText& other, size_t begin, size_t end) {
  const size_t start = size();
  append(std::string_view(other.bytes_).substr(begin, end - begin));
  auto span = std::ranges::upper_bound(other.spans_, begin, {}, &Span::end);
  for (; span != other.spans_.end() && span->begin < end; ++span) {
    add_span({start + std::max(span->begin, begin) - begin, start + std::min(span->end, end) - begin, span->origin});
  }
}

TracedText TracedText::slice(size_t begin, size_t end) const {
  TracedText part;
  part.append(*this, begin, end);
  return part;
}

TracedText TracedText::transformed(const std::function<std::string(std::string_view)>& change) const {
  const std::string_view bytes = bytes_;
  TracedText result;
  size_t done = 0;
  for (const Span& span : spans_) {
    result.append(change(bytes.substr(done, span.begin - done)));
    result.append(TracedText(change(bytes.substr(span.begin, span.end - span.begin)), span.origin));
    done = span.end;
  }
  result.append(change(bytes.substr(done)));
  return result;
}

void TracedText::add_span(Span span) {
  if (span.begin == span.end) return;
  if (!spans_.empty() && spans_.back().end == span.begin && spans_.back().origin == span.origin) {
    spans_.back().end = span.end;
  } else {
    spans_.push_back(span);
  }
}

}  // namespace stoker::jinja
