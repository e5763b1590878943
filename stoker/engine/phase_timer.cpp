#include "stoker/engine/phase_timer.h"

#include "stoker/base/trace.h"
#include "stoker/runtime/device.h"

namespace stoker {
namespace {

std::shared_ptr<const c10::Event> record_timing_event(at::Device device) {
  const auto event = std::make_shared<c10::Event>(device.type(), c10::EventFlag::BACKEND_DEFAULT);
  event->record(current_stream(device));
  return event;
}

}  // namespace

void PhaseTimer::time(Phase phase, const std::function<void()>& work) {
  const trace::Span span(phase.name, on_host_.*phase.seconds);
  const auto start = device_.is_cpu() ? nullptr : record_timing_event(device_);
  work();
  if (start) on_gpu_.push_back({phase, start, record_timing_event(device_)});
}

Times PhaseTimer::read() const {
  if (on_gpu_.empty()) return on_host_;
  on_gpu_.back().end->synchronize();
  Times times;
  for (const auto& [phase, start, end] : on_gpu_) times.*phase.seconds += start->elapsedTime(*end) / 1000;
  return times;
}

}  // namespace stoker
