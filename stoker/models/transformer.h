#pragma once

#include <optional>

#include "stoker/base/options.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/models/model.h"

namespace stoker {

enum class NormPlace : uint8_t { kPre, kPost };
inline std::vector<std::string> names_of(NormPlace /*unused*/) { return {"pre", "post"}; }

/// The encoder-decoder of Vaswani and others, with sinusoidal positions and one table for both sides' tokens and the
/// output. Names and structure are those of Hugging Face's Marian, or with `pre`, Pegasus.
///
/// Its inputs are `PackedPairs`. It gives the target's rows, and the weight that projects them onto the vocabulary.
struct TransformerOptions {
  using Kind = Model;
  static constexpr auto kName = "transformer";
  static constexpr auto kHelp = "An encoder-decoder for translation, with tied embeddings; Transformer-base by default";

  int64_t layers = 6;
  std::optional<int64_t> decoder_layers;
  int64_t hidden = 512;
  std::optional<int64_t> heads;
  std::optional<int64_t> feed_forward;
  NormPlace norm = NormPlace::kPre;
  double dropout = 0.1;
  std::optional<double> attention_dropout;

  void describe(Fields& fields);
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
};

/// The files besides the weights that transformers loads a model from, given the `model` of a saved recipe.
std::map<std::string, std::string> hugging_face_files(const Json& model, const PairSchema& pairs);

/// The options that such a `config.json` stands for, as part of a recipe; none if the config is empty. A setting that
/// our model does not have is refused. `place` is for errors.
Value transformer_options_in(const Json& config, const std::string& place);

}  // namespace stoker
