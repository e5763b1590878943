#include "stoker/trainer/hooks/early_stopping.h"

#include "stoker/trainer/hooks/watching.h"

namespace stoker {
namespace {

class EarlyStopping final : public WatchingHook {
 public:
  EarlyStopping(const EarlyStoppingOptions& options, const Context& context)
      : WatchingHook(EarlyStoppingOptions::kName, options.watch, context), patience_(options.patience) {}

  std::optional<std::string> reason_to_stop() const override {
    if (watch().stale() < patience_) return std::nullopt;
    return fmt::format("early stopping: no gain on {} in {} evaluations", watch().best(), watch().stale());
  }

 private:
  int64_t patience_;
};

}  // namespace

void EarlyStoppingOptions::describe(Fields& fields) {
  watch.describe(fields);
  fields.add("patience", patience, "Stop after this many evaluations in a row without a gain").at_least(1);
}

std::unique_ptr<Hook> EarlyStoppingOptions::build(const Hook::Context& context) const {
  return std::make_unique<EarlyStopping>(*this, context);
}

}  // namespace stoker
