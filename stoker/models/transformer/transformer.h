#pragma once

#include <optional>

#include "stoker/config/options.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"
#include "stoker/nn/transformer/block.h"

namespace stoker {

/// The encoder-decoder of Vaswani et al. (2017), with sinusoidal positions and one embedding table for the source, the
/// target and the output. It has the structure and the parameter names of transformers' Pegasus, or with `norm: post`,
/// of Marian.
///
/// Its inputs are `PackedPairs`, and it returns the `nn::TokenLoss` of the targets.
struct TransformerOptions {
  using Kind = Model;
  static constexpr auto kName = "transformer";
  static constexpr auto kHelp =
      "An encoder-decoder for translation, with tied embeddings. The default is Transformer-base";

  int64_t layers = 6;
  std::optional<int64_t> decoder_layers;
  int64_t hidden = 512;
  std::optional<int64_t> heads;
  std::optional<int64_t> feed_forward;
  nn::NormPlace norm = nn::NormPlace::kPre;
  double dropout = 0.1;
  std::optional<double> attention_dropout;

  void describe(Fields& fields);
  /// Fills in the dimensions that are `auto`.
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static std::shared_ptr<const CheckpointAdapter> adapter();
};

}  // namespace stoker
