// The encoder-decoder as a list of blocks, and as a writer of translations.
#include "stoker/models/transformer.h"

#include "stoker/models/transformer_layers.h"

namespace stoker {
namespace {

using transformer::Sequences;

/// The norm that ends a stack of pre-norm layers, whose sums nothing has normalised. After post-norm ones, nothing.
class StackEnd : public nn::Layer {
 public:
  explicit StackEnd(const TransformerOptions& options)
      : norm_(options.norm == NormPlace::kPre ? register_module("layer_norm", transformer::make_norm(options))
                                              : nullptr) {}

  at::Tensor forward(const at::Tensor& x) const { return norm_ ? norm_->forward(x) : x; }

 private:
  std::shared_ptr<nn::LayerNorm> norm_;
};

struct Network {
  Network(const TransformerOptions& options, int64_t tokens)
      : embedding(std::make_shared<transformer::TokenEmbedding>(options, tokens)),
        encoder_end(std::make_shared<StackEnd>(options)),
        decoder_end(std::make_shared<StackEnd>(options)) {
    for (int64_t i = 0; i < options.layers; ++i)
      encoder.push_back(std::make_shared<transformer::Layer>(options, fmt::format("encoder.{}", i), false));
    for (int64_t i = 0; i < options.decoder_layers; ++i)
      decoder.push_back(std::make_shared<transformer::Layer>(options, fmt::format("decoder.{}", i), true));
  }

  std::shared_ptr<transformer::TokenEmbedding> embedding;
  std::vector<std::shared_ptr<transformer::Layer>> encoder, decoder;
  std::shared_ptr<StackEnd> encoder_end, decoder_end;
};

class CachedDecoding final : public Decoding {
 public:
  CachedDecoding(Network network, const Sequences& ids) : network_(std::move(network)) {
    Sequences source{network_.embedding->embed(ids, "source"), ids.offsets};
    for (const auto& layer : network_.encoder) source.rows = layer->encode(source);
    source.rows = network_.encoder_end->forward(source.rows);
    for (const auto& layer : network_.decoder) caches_.push_back(layer->start(source));
  }

  at::Tensor advance(const Step& step) override {
    at::Tensor x = network_.embedding->embed_at(step.tokens, position_++);
    for (size_t i = 0; i < caches_.size(); ++i) x = network_.decoder[i]->advance(x, step, caches_[i]);
    return kernels::linear(network_.decoder_end->forward(x), network_.embedding->weight(), {});
  }

 private:
  Network network_;
  std::vector<transformer::Layer::Cache> caches_;
  int64_t position_ = 0;
};

/// Blocks pass `PackedPairs` on, with first the source's ids and then the target's turned into rows.
void add_blocks(Model& model, const Network& network) {
  const auto add = [&](const std::string& prefix, const auto& module, const auto& change) {
    model.add({prefix, module, [module, change](const Tensors& inputs) {
                 PackedPairs pairs = PackedPairs::from(inputs);
                 change(*module, pairs);
                 return pairs.tensors();
               }});
  };
  add("model.shared", network.embedding, [](auto& embedding, PackedPairs& pairs) {
    pairs.source = embedding.embed({pairs.source, pairs.source_offsets}, "source");
  });
  for (size_t i = 0; i < network.encoder.size(); ++i) {
    add(fmt::format("model.encoder.layers.{}", i), network.encoder[i], [](const auto& layer, PackedPairs& pairs) {
      pairs.source = layer.encode({pairs.source, pairs.source_offsets});
    });
  }
  add("model.encoder", network.encoder_end, [embedding = network.embedding](const auto& end, PackedPairs& pairs) {
    pairs.source = end.forward(pairs.source);
    pairs.target = embedding->embed({pairs.target, pairs.target_offsets}, "target");
  });
  for (size_t i = 0; i < network.decoder.size(); ++i) {
    add(fmt::format("model.decoder.layers.{}", i), network.decoder[i], [](const auto& layer, PackedPairs& pairs) {
      pairs.target = layer.decode({pairs.target, pairs.target_offsets}, {pairs.source, pairs.source_offsets});
    });
  }
  model.add({"model.decoder", network.decoder_end, [network](const Tensors& inputs) {
               return Tensors{network.decoder_end->forward(PackedPairs::from(inputs).target),
                              network.embedding->weight()};
             }});
}

}  // namespace

std::unique_ptr<Model> TransformerOptions::build(const Model::Context& context) const {
  TransformerOptions options = *this;
  options.complete();
  const Network network(options, PairSchema::from(context.schema).vocabulary->size());
  auto model = std::make_unique<Model>();
  add_blocks(*model, network);
  model->start_decoding = [network](const at::Tensor& ids, const at::Tensor& offsets) {
    return std::make_unique<CachedDecoding>(network, Sequences{ids, offsets});
  };
  return model;
}

}  // namespace stoker
