#pragma once

#include <string>
#include <utility>

#include "stoker/trainer/hook.h"

namespace stoker {

/// A hook that follows one evaluation metric across resumes.
class WatchingHook : public Hook {
 public:
  void on_record(Run& run, const Record& record) final {
    if (record.is_evaluation() && !record.interim && watch_.observe(record.metrics, record.step)) on_gain(run);
  }

  std::string state_key() const final { return name_ + ":" + watch_.key(); }
  Json save() final { return watch_.state(); }
  void restore(const Json& state) final { watch_.restore(state); }

 protected:
  WatchingHook(std::string name, const WatchOptions& options, const Context& context)
      : name_(std::move(name)), watch_(options, context.metrics) {}

  const Watch& watch() const { return watch_; }

 private:
  virtual void on_gain(Run& /*run*/) {}

  std::string name_;
  Watch watch_;
};

}  // namespace stoker
