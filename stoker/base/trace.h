#pragma once

#include <string_view>

#include "stoker/base/json.h"

/// This namespace records a timeline of what each thread did, in the Trace Event format that Perfetto opens.
namespace stoker::trace {

/// Records the time from its construction to its destruction. It costs almost nothing unless a `Recording` exists.
class Span {
 public:
  /// `name` and `category` must be string literals, because they are not copied.
  explicit Span(std::string_view name, std::string_view category = "step");
  /// Starts a span that also adds its duration to `seconds`, whether or not a `Recording` exists.
  Span(std::string_view name, double& seconds);
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span();

 private:
  std::string_view name_;
  std::string_view category_;
  double* seconds_ = nullptr;
  double start_ = 0;
};

/// Calls `work` within a span that adds its time to `seconds`.
template <class Work>
auto timed(std::string_view name, double& seconds, const Work& work) {
  const Span span(name, seconds);
  return work();
}

/// While a `Recording` exists, the spans of all threads are kept, up to `kMaxSpans` of them.
class Recording {
 public:
  static constexpr size_t kMaxSpans = 100'000;

  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// Returns the recorded spans as a JSON list of trace events, with this process labelled as `rank`.
  static Json events(int64_t rank);
};

}  // namespace stoker::trace
