#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/trainer/recipe.h"

namespace stoker {

/// A base recipe, varied: each of the `cases` × each point of the `grid` × each of the `seeds`.
struct Sweep {
  static constexpr int64_t kMostTrials = 10'000;

  struct Trial {
    std::string name;  ///< Follows from what it trains, so it outlasts changes to the rest of the sweep.
    Json settings;     ///< The text of each varied key.
    std::optional<Recipe> recipe;
    std::string error;     ///< Why there is no recipe.
    Json data;             ///< The fingerprint of its data as that is now; null if it cannot be read.
    Json initial_weights;  ///< The same for `init.from`.
  };

  std::string name;
  std::string base_hash;  ///< Of what may not change in a run of the base.
  WatchOptions rank_by;
  std::vector<std::string> keys;
  std::vector<Trial> trials;
};

/// The texts of the sweeps inside the library, by name.
std::map<std::string, std::string_view> builtin_sweeps();

/// Reads a file or a built-in's name. `overrides` change the base. A trial whose recipe is refused stays in the
/// sweep, with the reason; if all are, this throws. A trial without validation data gets a `data.holdout`, because the
/// ranking selects by evaluation.
Sweep load_sweep(const std::string& reference, const std::vector<std::string>& overrides, const Registry& registry);

}  // namespace stoker
