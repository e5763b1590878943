#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/trainer/recipe.h"

namespace stoker {

/// The usual hooks and the recipe's own, in the order of their priorities.
class HookList {
 public:
  HookList() = default;
  HookList(const Recipe& recipe, const Hook::Context& context);

  auto begin() const { return hooks_.begin(); }
  auto end() const { return hooks_.end(); }

  std::optional<std::string> reason_to_stop() const;
  Json save() const;
  void restore(const Json& states) const;

 private:
  /// The hooks that have state, with their keys made distinct.
  std::vector<std::pair<std::string, Hook*>> keyed() const;

  std::vector<std::unique_ptr<Hook>> hooks_;
};

}  // namespace stoker
