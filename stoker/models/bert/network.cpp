#include "stoker/models/bert/network.h"

#include "stoker/data/text/token_batch.h"
#include "stoker/kernels/precision.h"
#include "stoker/models/bert/heads.h"
#include "stoker/nn/token_split.h"

namespace stoker::bert {
namespace {

/// Maps the ids, segments and positions of T tokens to [T, H].
class Embeddings : public nn::Layer {
 public:
  Embeddings(const Structure& structure, const nn::Division& vocabulary)
      : first_position_(structure.first_position), dropout_{"embeddings", structure.options.dropout} {
    const BertOptions& options = structure.options;
    const auto table = [&](const char* name, const nn::Division& rows) {
      return add<nn::Embedding>(name, rows, structure.hidden(), structure.initializer());
    };
    words_ = table("word_embeddings", vocabulary);
    if (options.positions == Positions::kAbsolute)
      positions_ = table("position_embeddings", nn::Division::none(options.max_positions));
    if (!structure.is_distilled()) segments_ = table("token_type_embeddings", nn::Division::none(options.segments));
    norm_ = add<nn::LayerNorm>("LayerNorm", structure.hidden(), options.norm_epsilon);
  }

  const std::shared_ptr<nn::Embedding>& words() const { return words_; }

  Tensors forward(const Tensors& inputs, const nn::ForwardContext& context) const {
    const auto& [ids, segments, positions] = std::tie(inputs.at(0), inputs.at(1), inputs.at(2));
    at::Tensor x = words_->forward(ids);
    if (segments_) x = x + segments_->forward(segments);
    if (positions_) x = x + positions_->forward(positions + first_position_);
    const nn::TokenSplit split(context);
    x = norm_->forward(split.scatter(kernels::to_half(x)), {}, {}, split.tensor());
    return {kernels::dropout(x, dropout_.mask(*this, context, split.own_rows()))};
  }

 private:
  std::shared_ptr<nn::Embedding> words_, positions_, segments_;
  std::shared_ptr<nn::LayerNorm> norm_;
  int64_t first_position_;
  nn::DropoutSite dropout_;
};

Tensors prepare(const Tensors& inputs, nn::ForwardContext& context) {
  const PackedTokens tokens = PackedTokens::from(inputs);
  context.sequences = {tokens.offsets};
  context.sequence_samples = tokens.samples;
  context.output_rows = tokens.output_rows;
  context.labels = nn::TokenLabels{tokens.masked_ids, tokens.masked_weights};
  return {tokens.ids, tokens.segments, tokens.positions};
}

void check_fit(const Structure& structure, const TextSchema& text) {
  const BertOptions& options = structure.options;
  if (text.is_for_pretraining() && options.family != BertFamily::kBert)
    throw OptionError("family", "must be bert for pre-training. The others can be fine-tuned on labelled text");
  if (options.vocab_size && *options.vocab_size < text.tokenizer->size()) {
    throw OptionError("vocab_size", "is {}, but data.vocab has {} tokens; use the model's own vocabulary",
                      *options.vocab_size, text.tokenizer->size());
  }
  if (const int64_t longest = options.max_positions - structure.first_position;
      options.positions == Positions::kAbsolute && longest < text.max_length) {
    throw OptionError("max_positions",
                      "is {}, but samples have up to {} tokens; raise it, or lower data.max_length to {}",
                      options.max_positions, text.max_length, longest);
  }
  const bool needs_types =
      text.tokenizer->has_token_types() && !structure.is_distilled() && text.target != Target::kEmbedding;
  if (needs_types && options.segments < text.segments)
    throw OptionError("segments", "must be at least the {} that the data has; got {}", text.segments, options.segments);
}

}  // namespace

std::unique_ptr<Model> build_network(const Structure& structure, const TextSchema& text, const Group& tensor) {
  check_fit(structure, text);
  auto model = std::make_unique<Model>();
  model->prepare = prepare;
  model->heads = {structure.options.heads.value_or(1)};
  const auto embeddings = std::make_shared<Embeddings>(
      structure, nn::Division::of(tensor, "vocab_size", structure.options.vocab_size.value_or(text.tokenizer->size())));
  model->add({structure.path_of("embeddings"), embeddings, std::bind_front(&Embeddings::forward, embeddings)});
  // Each layer is two blocks, so that a pipeline's stages can be more even.
  for (int64_t i = 0; i < structure.options.layers; ++i) {
    for (const nn::TransformerBlockOptions& block : structure.blocks(i, tensor))
      model->add(structure.layer_path(i), std::make_shared<nn::TransformerBlock>(block));
  }
  add_head(*model, structure, text, embeddings->words());
  return model;
}

}  // namespace stoker::bert
