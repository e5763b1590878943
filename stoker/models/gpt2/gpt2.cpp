#include "stoker/models/gpt2/gpt2.h"

#include "stoker/models/gpt2/adapter.h"
#include "stoker/models/gpt2/network.h"

namespace stoker {

void Gpt2Options::describe(Fields& fields) {
  fields.add("layers", layers, "The number of layers").at_least(1).at_most(1000);
  fields.add("hidden", hidden, "The width of a token's vector").at_least(1).at_most(65536);
  fields.add("heads", heads, "The number of attention heads. By default it is hidden / 64").at_least(1);
  fields.add("feed_forward", feed_forward, "The width inside each layer's MLP. By default it is 4 × hidden")
      .at_least(1)
      .at_most(1 << 20);
  fields.add("vocab_size", vocab_size, "The rows of the embedding table. By default, the tokenizer's number of tokens")
      .at_least(1)
      .at_most(1 << 24);
  fields.add("max_positions", max_positions, "The most tokens that a text may have").at_least(2).at_most(1 << 20);
  fields.add("dropout", dropout, "The dropout rate after each sublayer. 0 turns it off").at_least(0).below(1);
  fields.add("embedding_dropout", embedding_dropout, "The dropout rate after the embeddings. 0 turns it off")
      .at_least(0)
      .below(1);
  fields.add("attention_dropout", attention_dropout, "The dropout rate of the attention probabilities. 0 turns it off")
      .at_least(0)
      .below(1);
  fields.add("norm_epsilon", norm_epsilon, "The constant that LayerNorm adds to the variance").above(0);
  fields.add("initializer_range", initializer_range, "The standard deviation of the initial weights").above(0);
}

void Gpt2Options::complete() {
  const int64_t head_count = heads.value_or(std::max<int64_t>(1, hidden / 64));
  if (hidden % head_count != 0)
    throw OptionError("heads", "must divide hidden, which is {}; got {}", hidden, head_count);
  heads = head_count;
  feed_forward = feed_forward.value_or(4 * hidden);
}

std::unique_ptr<Model> Gpt2Options::build(const Model::Context& context) const {
  Gpt2Options completed = *this;
  completed.complete();
  std::unique_ptr<Model> model = gpt2::build_network(completed, context);
  model->import_rules = gpt2::import_rules();
  return model;
}

std::shared_ptr<const CheckpointAdapter> Gpt2Options::adapter() { return gpt2::make_adapter(); }

}  // namespace stoker
