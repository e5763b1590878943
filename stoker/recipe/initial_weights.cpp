#include "stoker/recipe/initial_weights.h"

namespace stoker {

const std::optional<Pretrained>& InitialWeights::get() const {
  if (const std::optional<Location>& from = recipe_.init.from; from && !opened_)
    opened_ = recipe_.source.at("init.from").blame([&] { return Pretrained(*from); });
  return opened_;
}

std::unique_ptr<DataSource> build_data(const Recipe& recipe, const InitialWeights& initial, const Json& saved_schema) {
  const auto origin = [&] {
    if (!saved_schema.is_null()) return saved_schema;
    const std::optional<Pretrained>& pretrained = initial.get();
    return pretrained ? recipe.source.at("init.from").blame([&] { return pretrained->schema(); }) : Json();
  };
  return recipe.data.build({.origin = origin,
                            .saved = saved_schema,
                            .needs_validation = recipe.needs_validation(),
                            .target = recipe.target()});
}

}  // namespace stoker
