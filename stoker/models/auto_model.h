#pragma once

#include "stoker/config/options.h"
#include "stoker/models/model.h"

namespace stoker {

/// `model: auto`. It is never built: loading a recipe replaces it with the model that `init.from` holds.
struct AutoModelOptions {
  using Kind = Model;
  static constexpr auto kName = "auto";
  static constexpr auto kHelp = "The architecture of init.from. Other keys under model override its options";
  static constexpr auto kNeedsWeights =
      "is auto, which takes the architecture of init.from; set init.from, or name a model";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& /*context*/) { throw OptionError("", "{}", kNeedsWeights); }
};

}  // namespace stoker
