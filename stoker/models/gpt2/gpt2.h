#pragma once

#include <optional>

#include "stoker/config/options.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

namespace stoker {

/// The language model of Radford et al. (2019), with the parameter names and shapes of transformers' `GPT2LMHeadModel`.
/// The defaults are those of the model with 124 million parameters.
struct Gpt2Options {
  using Kind = Model;
  static constexpr auto kName = "gpt2";
  static constexpr auto kHelp = "The language model GPT-2. init.from supplies the options that are not set";

  int64_t layers = 12;
  int64_t hidden = 768;
  std::optional<int64_t> heads;
  std::optional<int64_t> feed_forward;
  std::optional<int64_t> vocab_size;
  int64_t max_positions = 1024;
  double dropout = 0;
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double norm_epsilon = 1e-5;
  double initializer_range = 0.02;

  void describe(Fields& fields);
  /// Fills in the dimensions that follow from `hidden`.
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static std::shared_ptr<const CheckpointAdapter> adapter();
};

}  // namespace stoker
