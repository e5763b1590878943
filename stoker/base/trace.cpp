#include "stoker/base/trace.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <vector>

namespace stoker::trace {
namespace {

struct Event {
  std::string_view name;
  std::string_view category;
  double start;
  double end;
  pid_t thread;
};

std::atomic<bool> is_recording;
std::mutex mutex;
std::vector<Event> recorded;
double origin = 0;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

Span::Span(std::string_view name, std::string_view category)
    : name_(name), category_(category), start_(is_recording ? now() : 0) {}

Span::Span(std::string_view name, double& seconds)
    : name_(name), category_("phase"), seconds_(&seconds), start_(now()) {}

Span::~Span() {
  if (start_ == 0) return;
  const double end = now();
  if (seconds_ != nullptr) *seconds_ += end - start_;
  if (!is_recording) return;
  const std::scoped_lock lock(mutex);
  if (recorded.size() < Recording::kMaxSpans)
    recorded.push_back({name_, category_, start_, end, static_cast<pid_t>(::syscall(SYS_gettid))});
}

Recording::Recording() {
  const std::scoped_lock lock(mutex);
  recorded.clear();
  recorded.reserve(kMaxSpans);
  origin = now();
  is_recording = true;
}

Recording::~Recording() { is_recording = false; }

Json Recording::events(int64_t rank) {
  Json events = Json::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", rank + 1}, {"args", {{"name", fmt::format("rank {}", rank)}}}});
  const auto microseconds = [](double time) { return std::llround(1e6 * (time - origin)); };
  const std::scoped_lock lock(mutex);
  for (const auto& [name, category, start, end, thread] : recorded) {
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"ts", microseconds(start)},
                      {"dur", microseconds(end) - microseconds(start)},
                      {"pid", rank + 1},
                      {"tid", thread}});
  }
  return events;
}

}  // namespace stoker::trace
