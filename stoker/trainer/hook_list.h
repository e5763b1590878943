#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/recipe/recipe.h"

namespace stoker {

/// The default hooks and the recipe's hooks, sorted by priority.
class HookList {
 public:
  HookList() = default;
  HookList(const Recipe& recipe, const Hook::Context& context);

  auto begin() const { return hooks_.begin(); }
  auto end() const { return hooks_.end(); }

  /// Returns the reason of the first hook that wants to end the run, if any does.
  std::optional<std::string> reason_to_stop() const;
  /// Returns the hooks' states for a checkpoint, keyed by `Hook::state_key`.
  Json save() const;
  /// Restores the states that `save` returned. A hook without a saved state is left unchanged.
  void restore(const Json& states) const;

 private:
  /// Returns the hooks that have state, with their keys. A repeated key gets a suffix such as "#2".
  std::vector<std::pair<std::string, Hook*>> keyed() const;

  std::vector<std::unique_ptr<Hook>> hooks_;
};

}  // namespace stoker
