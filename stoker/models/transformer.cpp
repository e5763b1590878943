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
  Network(const TransformerOptions& options, const Group& tensor, int64_t tokens)
      : embedding(std::make_shared<transformer::TokenEmbedding>(options, tensor, tokens)),
        encoder_end(std::make_shared<StackEnd>(options)),
        decoder_end(std::make_shared<StackEnd>(options)) {
    for (int64_t i = 0; i < options.layers; ++i)
      encoder.push_back(std::make_shared<transformer::Layer>(options, tensor, fmt::format("encoder.{}", i), false));
    for (int64_t i = 0; i < options.decoder_layers; ++i)
      decoder.push_back(std::make_shared<transformer::Layer>(options, tensor, fmt::format("decoder.{}", i), true));
  }

  std::shared_ptr<transformer::TokenEmbedding> embedding;
  std::vector<std::shared_ptr<transformer::Layer>> encoder, decoder;
  std::shared_ptr<StackEnd> encoder_end, decoder_end;
};

class CachedDecoding final : public Decoding {
 public:
  CachedDecoding(Network network, const Sequences& ids)
      : network_(std::move(network)), caches_(network_.decoder.size()) {
    std::vector<Stop> stops;
    add(stops, network_.embedding, [&](auto& embedding, const at::Tensor&) { return embedding.embed(ids, "source"); });
    for (const auto& layer : network_.encoder)
      add(stops, layer, [&](const auto& encoder, const at::Tensor& x) { return encoder.encode({x, ids.offsets}); });
    add(stops, network_.encoder_end, [](const StackEnd& end, const at::Tensor& x) { return end.forward(x); });
    for (size_t i = 0; i < caches_.size(); ++i) {
      add(stops, network_.decoder[i], [&, i](const auto& decoder, const at::Tensor& x) {
        caches_[i] = decoder.start({x, ids.offsets});
        return x;
      });
    }
    tour(stops);
  }

  at::Tensor advance(const Step& step) override {
    std::vector<Stop> stops;
    add(stops, network_.embedding,
        [&](auto& embedding, const at::Tensor&) { return embedding.embed_at(step.tokens, position_); });
    for (size_t i = 0; i < caches_.size(); ++i) {
      add(stops, network_.decoder[i],
          [&, i](const auto& decoder, const at::Tensor& x) { return decoder.advance(x, step, caches_[i]); });
    }
    add(stops, network_.decoder_end, [&table = *network_.embedding](const StackEnd& end, const at::Tensor& x) {
      return kernels::join_columns(kernels::linear(end.forward(x), table.weight(), {}), table.vocabulary());
    });
    at::Tensor logits = tour(stops);
    ++position_;
    return logits;
  }

 private:
  template <class Block, class Change>
  static void add(std::vector<Stop>& stops, const std::shared_ptr<Block>& block, const Change& change) {
    stops.push_back({block.get(), [block, change](const at::Tensor& x) { return change(*block, x); }});
  }

  Network network_;
  std::vector<transformer::Layer::Cache> caches_;
  int64_t position_ = 0;
};

/// Blocks pass `PackedPairs` on, with first the source's ids and then the target's turned into rows.
void add_blocks(Model& model, const Network& network) {
  const Tensors table{network.embedding->weight()};
  const auto add = [&](const std::string& prefix, const auto& module, const auto& change,
                       const Tensors& borrowed = {}) {
    model.add({prefix, module,
               [module, change](const Tensors& inputs) {
                 PackedPairs pairs = PackedPairs::from(inputs);
                 change(*module, pairs);
                 return pairs.tensors();
               },
               borrowed});
  };
  model.import_rules.token_table = "model.shared.weight";
  add("model.shared", network.embedding, [](auto& embedding, PackedPairs& pairs) {
    pairs.source = embedding.embed({pairs.source, pairs.source_offsets}, "source");
  });
  for (size_t i = 0; i < network.encoder.size(); ++i) {
    add(fmt::format("model.encoder.layers.{}", i), network.encoder[i], [](const auto& layer, PackedPairs& pairs) {
      pairs.source = layer.encode({pairs.source, pairs.source_offsets});
    });
  }
  add(
      "model.encoder", network.encoder_end,
      [embedding = network.embedding](const auto& end, PackedPairs& pairs) {
        pairs.source = end.forward(pairs.source);
        pairs.target = embedding->embed({pairs.target, pairs.target_offsets}, "target");
      },
      table);
  for (size_t i = 0; i < network.decoder.size(); ++i) {
    add(fmt::format("model.decoder.layers.{}", i), network.decoder[i], [](const auto& layer, PackedPairs& pairs) {
      pairs.target = layer.decode({pairs.target, pairs.target_offsets}, {pairs.source, pairs.source_offsets});
    });
  }
  model.add({"model.decoder", network.decoder_end,
             [network](const Tensors& inputs) {
               return Tensors{network.decoder_end->forward(PackedPairs::from(inputs).target),
                              network.embedding->weight()};
             },
             table});
}

}  // namespace

std::unique_ptr<Model> TransformerOptions::build(const Model::Context& context) const {
  TransformerOptions options = *this;
  options.complete();
  const Network network(options, context.tensor, PairSchema::from(context.schema).vocabulary->size());
  auto model = std::make_unique<Model>();
  add_blocks(*model, network);
  model->vocabulary = network.embedding->vocabulary();
  model->start_decoding = [network](const at::Tensor& ids, const at::Tensor& offsets) {
    return std::make_unique<CachedDecoding>(network, Sequences{ids, offsets});
  };
  return model;
}

}  // namespace stoker
