#include "stoker/models/bert/structure.h"

namespace stoker::bert {

Structure::Structure(const BertOptions& completed, Target predicted)
    : options(completed), target(predicted), encoder("bert"), pooler("bert.pooler.dense"), classifier("classifier") {
  if (is_distilled()) {
    encoder = "distilbert";
    pooler = "pre_classifier";
  } else if (options.family != BertFamily::kBert) {
    encoder = "roberta";
    first_position = 2;  // The rows up to that of the padding token, 1, are not used.
    pooler = "classifier.dense";
    if (target != Target::kTags) classifier = "classifier.out_proj";
  }
  if (target == Target::kEmbedding) encoder.clear();
}

std::string Structure::layer_path(int64_t number) const {
  return path_of(fmt::format("{}.layer.{}", is_distilled() ? "transformer" : "encoder", number));
}

std::array<nn::TransformerBlockOptions, 2> Structure::blocks(int64_t number, const Group& tensor) const {
  const auto site = [&](const char* name, double rate) {
    return nn::DropoutSite{fmt::format("{}.{}", number, name), rate};
  };
  const bool reads_every_token = target == Target::kEmbedding && options.pooling == Pooling::kMean;
  const nn::TransformerBlockOptions common{
      .dimensions = {hidden(), tensor, [normal = initializer()](int64_t /*fan_in*/) { return normal; }},
      .norm = nn::NormPlace::kPost,
      .norm_epsilon = options.norm_epsilon,
      .is_last = number + 1 == options.layers && !reads_every_token};
  nn::AttentionOptions attention{.names = {"attention.self.query", "attention.self.key", "attention.self.value",
                                           "attention.output.dense", "attention.self.relative_positions"},
                                 .heads = options.heads.value_or(1),
                                 .dropout = site("attention", options.attention_dropout.value_or(options.dropout)),
                                 .relative_reach = options.positions == Positions::kRelative
                                                       ? std::optional(options.relative_reach)
                                                       : std::nullopt};
  const int64_t features = options.feed_forward.value_or(0);

  std::array both{common, common};
  both[1].gathers_rows = number + 1 == options.layers;
  if (is_distilled()) {
    attention.names = {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
                       "attention.relative_positions"};
    both[0].self_attention = {attention, {"sa_layer_norm"}};
    both[1].mlp = {{"ffn.lin1", "ffn.lin2", features, nn::Activation::kGelu},
                   {"output_layer_norm", site("output", options.dropout)}};
  } else {
    both[0].self_attention = {attention, {"attention.output.LayerNorm", site("mix", options.dropout)}};
    both[1].mlp = {{"intermediate.dense", "output.dense", features, nn::Activation::kGelu},
                   {"output.LayerNorm", site("output", options.dropout)}};
  }
  return both;
}

}  // namespace stoker::bert
