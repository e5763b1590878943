#pragma once

#include <stoker/stoker.h>

/// A custom hook. Its state is saved in checkpoints, so a run that it has stopped does not continue when restarted.
class GoodEnough : public stoker::Hook {
 public:
  using Kind = stoker::Hook;
  static constexpr auto kName = "good_enough";
  static constexpr auto kHelp = "Stops the run once an evaluation reaches a target accuracy";
  static constexpr bool kNeedsValidation = true;  // It affects the run, so it must never see the test split.

  void describe(stoker::Fields& fields) {
    fields.add("accuracy", accuracy_, "The accuracy at which to stop, from 0 to 1").at_least(0).at_most(1);
  }
  std::unique_ptr<Hook> build(const Context& /*context*/) const { return std::make_unique<GoodEnough>(*this); }

  void on_record(stoker::Run& /*run*/, const stoker::Record& record) override {
    if (record.is_evaluation() && !record.interim) latest_ = record.metrics.value("accuracy", 0.0);
  }
  std::optional<std::string> reason_to_stop() const override {
    return latest_ >= accuracy_ ? std::optional("good enough") : std::nullopt;
  }

  std::string state_key() const override { return kName; }
  stoker::Json save() override { return latest_; }
  void restore(const stoker::Json& state) override { latest_ = state; }

 private:
  double accuracy_ = 1;
  double latest_ = -1;
};
