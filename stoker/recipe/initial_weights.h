#pragma once

#include <memory>
#include <optional>

#include "stoker/checkpoint/pretrained.h"
#include "stoker/recipe/recipe.h"

namespace stoker {

/// A recipe's `init.from`. It is opened when it is first needed and then kept, so a run's vocabulary, weights and
/// fingerprint come from one checkpoint, and a run that has started never needs it. Errors name the recipe's line.
class InitialWeights {
 public:
  /// `recipe` must outlive this object.
  explicit InitialWeights(const Recipe& recipe) : recipe_(recipe) {}

  /// Returns the pretrained model. It is empty if the recipe has no `init.from`.
  const std::optional<Pretrained>& get() const;

 private:
  const Recipe& recipe_;
  mutable std::optional<Pretrained> opened_;
};

/// Builds a recipe's data. What the data takes from the initial weights, such as the vocabulary, comes from
/// `saved_schema` instead if that is a checkpoint's.
std::unique_ptr<DataSource> build_data(const Recipe& recipe, const InitialWeights& initial, const Json& saved_schema);

inline std::unique_ptr<DataSource> build_data(const Recipe& recipe, const Json& saved_schema = {}) {
  return build_data(recipe, InitialWeights(recipe), saved_schema);
}

}  // namespace stoker
