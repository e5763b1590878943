#pragma once

#include <string_view>

#include "stoker/base/json.h"

/// A timeline of what each thread did, as events of the Trace Event format that Perfetto opens.
namespace stoker::trace {

/// Notes the time from its construction to its end. Next to free unless a recording is on.
class Span {
 public:
  /// The texts must be literals.
  explicit Span(std::string_view name, std::string_view category = "step");
  /// Also adds its time to `seconds`, with a recording or without.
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

/// While it lives, spans on all threads are kept, up to `kMostSpans`.
class Recording {
 public:
  static constexpr size_t kMostSpans = 100'000;

  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// A list of events, in which this process is `rank`.
  static Json events(int64_t rank);
};

}  // namespace stoker::trace
