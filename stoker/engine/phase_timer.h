#pragma once

#include <c10/core/Event.h>

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "stoker/engine/times.h"

namespace stoker {

/// Measures the phases of a step. The host runs ahead of a GPU, so there the phases are measured between events on the
/// GPU's stream. A trace always shows the host's time.
class PhaseTimer {
 public:
  struct Phase {
    std::string_view name;
    double Times::* seconds;
  };

  static constexpr Phase kForward{"forward", &Times::forward};
  static constexpr Phase kBackward{"backward", &Times::backward};
  static constexpr Phase kCommunication{"communication", &Times::communication};
  static constexpr Phase kOptimizer{"optimizer", &Times::optimizer};

  PhaseTimer() = default;
  explicit PhaseTimer(c10::Device device) : device_(device) {}

  /// Calls `work`, and counts its time towards `phase`.
  void time(Phase phase, const std::function<void()>& work);
  /// Returns the time of each phase so far. It waits for the device.
  Times read() const;

 private:
  struct Interval {
    Phase phase;
    std::shared_ptr<const c10::Event> start;
    std::shared_ptr<const c10::Event> end;
  };

  c10::Device device_ = c10::kCPU;
  Times on_host_;
  std::vector<Interval> on_gpu_;
};

}  // namespace stoker
