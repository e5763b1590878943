#pragma once

#include <memory>

#include "stoker/base/options.h"
#include "stoker/models/model.h"

namespace stoker {

struct LeNetOptions {
  using Kind = Model;
  static constexpr auto kName = "lenet";
  static constexpr auto kHelp = "Two 5×5 convolutions of 6 and 16 channels, each pooled; then 120, 84 and the classes";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Model> build(const Model::Context& context);
};

}  // namespace stoker
