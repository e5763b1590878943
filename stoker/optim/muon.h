#pragma once

#include "stoker/optim/adam.h"

namespace stoker {

/// The options of Muon. The inherited `betas`, `eps` and `bias_correction` apply to the parameters that AdamW updates.
struct MuonOptions : AdamWOptions {
  static constexpr auto kName = "muon";
  static constexpr auto kHelp = "Orthogonalised momentum for hidden matrices, and AdamW for all other parameters";

  double momentum = 0.95;
  double adamw_lr_scale = 0.2;
  std::vector<std::string> adamw;

  MuonOptions() { lr = 0.02; }

  void describe(Fields& fields);
  std::unique_ptr<Optimizer> build(const Optimizer::Context& context) const;
};

}  // namespace stoker
