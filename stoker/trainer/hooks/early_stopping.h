#pragma once

#include <memory>

#include "stoker/trainer/hook.h"

namespace stoker {

struct EarlyStoppingOptions {
  using Kind = Hook;
  static constexpr auto kName = "early_stopping";
  static constexpr bool kNeedsValidation = true;
  static constexpr auto kHelp = "Ends the run when a metric stops improving";

  WatchOptions watch;
  int64_t patience = 3;

  void describe(Fields& fields);
  void complete() { watch.complete(); }
  std::unique_ptr<Hook> build(const Hook::Context& context) const;
};

}  // namespace stoker
