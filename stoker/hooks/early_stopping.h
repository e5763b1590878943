#pragma once

#include <memory>

#include "stoker/hooks/hook.h"

namespace stoker {

struct EarlyStoppingOptions {
  using Kind = Hook;
  static constexpr auto kName = "early_stopping";
  static constexpr bool kNeedsValidation = true;
  static constexpr auto kHelp = "Stops the run when an evaluation metric stops improving";

  WatchOptions watch;
  int64_t patience = 3;

  void describe(Fields& fields);
  void complete() { watch.complete(); }
  std::unique_ptr<Hook> build(const Hook::Context& context) const;
};

}  // namespace stoker
