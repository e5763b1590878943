#include "stoker/hooks/early_stopping.h"

namespace stoker {
namespace {

class EarlyStopping final : public Hook {
 public:
  EarlyStopping(const EarlyStoppingOptions& options, const Context& context)
      : watch_(options.watch, context.metrics), patience_(options.patience) {}

  void on_record(Run& /*run*/, const Record& record) override {
    if (record.is_evaluation() && !record.interim) watch_.observe(record.metrics, record.step);
  }

  std::optional<std::string> reason_to_stop() const override {
    if (watch_.stale() < patience_) return std::nullopt;
    return fmt::format("early stopping: no gain on {} in {} evaluations", watch_.best(), watch_.stale());
  }

  std::string state_key() const override { return fmt::format("{}:{}", EarlyStoppingOptions::kName, watch_.key()); }
  Json save() override { return watch_.state(); }
  void restore(const Json& state) override { watch_.restore(state); }

 private:
  Watch watch_;
  int64_t patience_;
};

}  // namespace

void EarlyStoppingOptions::describe(Fields& fields) {
  watch.describe(fields);
  fields.add("patience", patience, "Stop after this many consecutive evaluations without an improvement").at_least(1);
}

std::unique_ptr<Hook> EarlyStoppingOptions::build(const Hook::Context& context) const {
  return std::make_unique<EarlyStopping>(*this, context);
}

}  // namespace stoker
