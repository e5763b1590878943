#pragma once

#include "stoker/optim/adam.h"

namespace stoker {

/// Returns whether a parameter is a hidden matrix: a matrix that is neither an embedding nor part of the output layer.
bool is_hidden_matrix(const nn::Parameter& parameter);

/// The base of the optimizers that turn each hidden matrix's Nesterov momentum into a step of a fixed size, and update
/// all other parameters with AdamW. Weight decay is decoupled.
class MatrixMomentum : public Optimizer {
 protected:
  struct Settings {
    double momentum;
    AdamOptions adamw;  ///< Its `betas`, `eps` and `bias_correction` are used.
    double adamw_lr_scale;
    Patterns excepted;  ///< Hidden matrices that get AdamW too.
  };

  MatrixMomentum(const OptimizerOptions& options, const Context& context, Settings settings);

 private:
  void apply(const std::vector<Update>& updates, int64_t number) final;
  /// Is called on every rank at the start of update `number`.
  virtual void prepare(int64_t /*number*/) {}
  /// Turns a whole matrix's momentum into its step, in place. The learning rate is applied afterwards.
  virtual void to_step(const ParameterStore::Entry& entry, const at::Tensor& momentum) const = 0;
  bool takes(const ParameterStore::Entry& entry) const;

  Settings settings_;
  std::vector<bool> takes_;
  at::Tensor mean_;  // A hidden matrix's momentum.
  at::Tensor square_mean_;
};

}  // namespace stoker
