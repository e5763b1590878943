#include "stoker/models/bert/bert.h"

#include "stoker/models/bert/adapter.h"
#include "stoker/models/bert/network.h"
#include "stoker/models/bert/onnx.h"

namespace stoker {

void BertOptions::describe(Fields& fields) {
  fields.add("family", family,
             "The variant, which decides the names, the positions and the head. Only bert can be pre-trained");
  fields.add(
      "size", size,
      "A preset for layers × hidden. From tiny to large: 2 × 128, 4 × 256, 4 × 512, 8 × 512, 12 × 768 and 24 × 1024");
  fields.add("layers", layers, "The number of layers. By default it follows from size").at_least(1).at_most(1000);
  fields.add("hidden", hidden, "The width of a token's vector. By default it follows from size")
      .at_least(1)
      .at_most(65536);
  fields.add("heads", heads, "The number of attention heads. By default it is hidden / 64").at_least(1);
  fields.add("feed_forward", feed_forward, "The width inside each layer's MLP. By default it is 4 × hidden")
      .at_least(1)
      .at_most(1 << 20);
  fields.add("dropout", dropout, "The dropout rate after the embeddings and each sublayer. 0 turns dropout off")
      .at_least(0)
      .below(1);
  fields
      .add("attention_dropout", attention_dropout,
           "The dropout rate of the attention probabilities. By default it equals dropout")
      .at_least(0)
      .below(1);
  fields
      .add("classifier_dropout", classifier_dropout,
           "The dropout rate before a classifier's head. By default it equals dropout")
      .at_least(0)
      .below(1);
  fields.add("positions", positions,
             "absolute learns an embedding for each position. relative learns one for each distance, in every layer");
  fields.add("max_positions", max_positions, "The longest input, in tokens, that absolute positions cover")
      .at_least(1)
      .at_most(65536);
  fields.add("relative_reach", relative_reach, "The largest distance, in tokens, that relative positions tell apart")
      .at_least(1)
      .at_most(4096);
  fields.add("segments", segments, "The number of token types, which mark the first and the second text of a pair")
      .at_least(1)
      .at_most(64);
  fields.add("vocab_size", vocab_size, "The number of token embeddings. By default it is the size of the vocabulary")
      .at_least(1)
      .at_most(1 << 24);
  fields.add("norm_epsilon", norm_epsilon, "The constant that LayerNorm adds to the variance").above(0);
  fields.add("initializer_range", initializer_range, "The standard deviation of the initial weights").above(0);
  fields.add("pooling", pooling,
             "For text_embedding, whether a text's vector is the mean of its tokens' or that of its first token");
  fields.add("normalize", normalize, "For text_embedding, whether the vectors get the length 1");
}

void BertOptions::complete() {
  constexpr std::array<std::pair<int64_t, int64_t>, 6> kSizes{
      {{2, 128}, {4, 256}, {4, 512}, {8, 512}, {12, 768}, {24, 1024}}};
  const auto [usual_layers, usual_hidden] = kSizes.at(static_cast<size_t>(size));
  const int64_t width = hidden.value_or(usual_hidden);
  const int64_t head_count = heads.value_or(std::max<int64_t>(1, width / 64));
  if (width % head_count != 0) throw OptionError("heads", "must divide hidden, which is {}; got {}", width, head_count);
  layers = layers.value_or(usual_layers);
  hidden = width;
  heads = head_count;
  feed_forward = feed_forward.value_or(4 * width);
}

std::unique_ptr<Model> BertOptions::build(const Model::Context& context) const {
  BertOptions completed = *this;
  completed.complete();
  const TextSchema text = TextSchema::from(context.schema);
  const bert::Structure structure(completed, text.target);
  std::unique_ptr<Model> model = bert::build_network(structure, text, context.tensor);
  model->import_rules = bert::import_rules(structure);
  model->build_onnx = std::bind_front(bert::build_graph, structure, text);
  return model;
}

std::shared_ptr<const CheckpointAdapter> BertOptions::adapter() { return bert::make_adapter(); }

}  // namespace stoker
