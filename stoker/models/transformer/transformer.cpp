#include "stoker/models/transformer/transformer.h"

#include <algorithm>

#include "stoker/models/transformer/adapter.h"
#include "stoker/models/transformer/network.h"

namespace stoker {

void TransformerOptions::describe(Fields& fields) {
  fields.add("layers", layers, "The number of layers in the encoder").at_least(1).at_most(1024);
  fields.add("decoder_layers", decoder_layers, "The number of layers in the decoder. auto is as many as in the encoder")
      .or_word("auto")
      .at_least(1)
      .at_most(1024);
  fields.add("hidden", hidden, "The width of a token's vector").at_least(2).at_most(65536);
  fields.add("heads", heads, "The number of attention heads. auto is hidden / 64").or_word("auto").at_least(1);
  fields.add("feed_forward", feed_forward, "The width inside each layer's MLP. auto is 4 × hidden")
      .or_word("auto")
      .at_least(1)
      .at_most(1 << 20);
  fields.add("norm", norm,
             "pre puts LayerNorm before each sublayer. post puts it after the residual sum, as in the original paper");
  fields.add("dropout", dropout, "The dropout rate after the embeddings and each sublayer. 0 turns dropout off")
      .at_least(0)
      .below(1);
  fields
      .add("attention_dropout", attention_dropout,
           "The dropout rate of the attention probabilities. auto equals dropout")
      .or_word("auto")
      .at_least(0)
      .below(1);
}

void TransformerOptions::complete() {
  decoder_layers = decoder_layers.value_or(layers);
  heads = heads.value_or(std::max<int64_t>(1, hidden / 64));
  feed_forward = feed_forward.value_or(4 * hidden);
  if (hidden % *heads != 0) throw OptionError("heads", "must divide hidden, {}; got {}", hidden, *heads);
  if (hidden % 2 != 0)
    throw OptionError("hidden", "must be even, for the positions' sines and cosines; got {}", hidden);
}

std::unique_ptr<Model> TransformerOptions::build(const Model::Context& context) const {
  TransformerOptions completed = *this;
  completed.complete();
  std::unique_ptr<Model> model = transformer::build_network(completed, context);
  model->import_rules.token_table = "model.shared.weight";
  return model;
}

std::shared_ptr<const CheckpointAdapter> TransformerOptions::adapter() { return transformer::make_adapter(); }

}  // namespace stoker
