#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/recipe/recipe.h"

namespace stoker {

/// A set of variations of a base recipe. There is a trial for each combination of an entry of `cases`, a point of the
/// `grid`, a draw of the `search` and one of the `seeds`.
struct Sweep {
  static constexpr int64_t kMostTrials = 10'000;

  enum class Pruning : uint8_t { kNone, kHalving };
  enum class Kept : uint8_t { kWinner, kAll };

  struct Trial {
    std::string name;  ///< A hash of what the trial trains, so it stays the same when the rest of the sweep changes.
    Json settings;     ///< The value of each varied key, as text.
    std::optional<Recipe> recipe;
    std::string error;     ///< Why the recipe was refused, if `recipe` is empty.
    Json data;             ///< The current fingerprint of the trial's data, or null if it cannot be read.
    Json initial_weights;  ///< The fingerprint of the `init.from` weights, or null if none can be read.
  };

  std::string name;
  std::string base_hash;  ///< A hash of the base recipe, with the overrides applied.
  WatchOptions rank_by;
  Pruning prune = Pruning::kNone;
  Kept keep_checkpoints = Kept::kWinner;
  std::vector<std::string> keys;  ///< The recipe keys that the sweep varies.
  std::vector<Trial> trials;
};

inline std::vector<std::string> names_of(Sweep::Pruning /*unused*/) { return {"none", "halving"}; }
inline std::vector<std::string> names_of(Sweep::Kept /*unused*/) { return {"winner", "all"}; }

/// Returns the YAML text of each built-in sweep, by name.
std::map<std::string, std::string_view> builtin_sweeps();

/// Loads a sweep from a file, or a built-in sweep by its name. `overrides` change the base recipe. A trial whose recipe
/// is refused stays in the sweep with its `error` set; if all are refused, this throws. When trials are ranked by an
/// evaluation metric, one without validation data gets a `data.holdout`.
Sweep load_sweep(const std::string& reference, const std::vector<std::string>& overrides, const Registry& registry);

}  // namespace stoker
