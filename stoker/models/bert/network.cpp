#include "stoker/models/bert/network.h"

#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/kernels/precision.h"
#include "stoker/nn/transformer/block.h"
#include "stoker/nn/transformer/lm_head.h"

namespace stoker::bert {
namespace {

int64_t width_of(const BertOptions& options) { return options.hidden.value_or(0); }
nn::Initializer initializer_of(const BertOptions& options) {
  return nn::Initializer::normal(options.initializer_range);
}

/// Maps the ids, segments and positions of T tokens to [T, H].
class Embeddings : public nn::Layer {
 public:
  Embeddings(const BertOptions& options, const nn::Division& vocabulary) : dropout_{"embeddings", options.dropout} {
    const auto table = [&](const char* name, const nn::Division& rows) {
      return add<nn::Embedding>(name, rows, width_of(options), initializer_of(options));
    };
    words_ = table("word_embeddings", vocabulary);
    if (options.positions == Positions::kAbsolute)
      positions_ = table("position_embeddings", nn::Division::none(options.max_positions));
    segments_ = table("token_type_embeddings", nn::Division::none(options.segments));
    norm_ = add<nn::LayerNorm>("LayerNorm", width_of(options), options.norm_epsilon);
  }

  const std::shared_ptr<nn::Embedding>& words() const { return words_; }

  Tensors forward(const Tensors& inputs, const nn::ForwardContext& context) const {
    const auto& [ids, segments, positions] = std::tie(inputs.at(0), inputs.at(1), inputs.at(2));
    at::Tensor x = words_->forward(ids) + segments_->forward(segments);
    if (positions_) x = x + positions_->forward(positions);
    return {kernels::dropout(norm_->forward(kernels::to_half(x)), dropout_.mask(*this, context))};
  }

 private:
  std::shared_ptr<nn::Embedding> words_, positions_, segments_;
  std::shared_ptr<nn::LayerNorm> norm_;
  nn::DropoutSite dropout_;
};

/// Adds one layer as two blocks, so that a pipeline's stages can be more even.
void add_layer(Model& model, const BertOptions& options, const Group& tensor, int64_t number) {
  const auto site = [&](const char* name, double rate) {
    return nn::DropoutSite{fmt::format("{}.{}", number, name), rate};
  };
  const nn::TransformerBlockOptions common{
      .dimensions = {width_of(options), tensor,
                     [normal = initializer_of(options)](int64_t /*fan_in*/) { return normal; }},
      .norm = nn::NormPlace::kPost,
      .norm_epsilon = options.norm_epsilon,
      .is_last = number + 1 == options.layers};

  nn::TransformerBlockOptions attention = common;
  attention.self_attention = {
      {.names = {"self.query", "self.key", "self.value", "output.dense", "self.relative_positions"},
       .heads = options.heads.value_or(1),
       .dropout = site("attention", options.attention_dropout.value_or(options.dropout)),
       .relative_reach =
           options.positions == Positions::kRelative ? std::optional(options.relative_reach) : std::nullopt},
      {"output.LayerNorm", site("mix", options.dropout)}};
  model.add(fmt::format("bert.encoder.layer.{}.attention", number), std::make_shared<nn::TransformerBlock>(attention));

  nn::TransformerBlockOptions mlp = common;
  mlp.mlp = {{"intermediate.dense", "output.dense", options.feed_forward.value_or(0), nn::Activation::kGelu},
             {"output.LayerNorm", site("output", options.dropout)}};
  model.add(fmt::format("bert.encoder.layer.{}", number), std::make_shared<nn::TransformerBlock>(mlp));
}

/// A head gets the rows of `PackedTokens::output_rows`: each sample's first token, and then the masked tokens.
class PoolingHead : public nn::Layer {
 protected:
  explicit PoolingHead(const BertOptions& options) : pooler_(linear("bert.pooler.dense", options, width_of(options))) {}

  std::shared_ptr<nn::Linear> linear(const char* path, const BertOptions& options, int64_t out) {
    return add<nn::Linear>(path, width_of(options), out, initializer_of(options));
  }

  static int64_t samples_in(const nn::ForwardContext& context) {
    return context.output_rows.numel() - (context.labels ? context.labels->ids.numel() : 0);
  }

  /// Returns a vector for each sample, [N, H].
  at::Tensor pool(const at::Tensor& x, const nn::ForwardContext& context) const {
    return at::tanh(pooler_->forward(x.slice(0, 0, samples_in(context))));
  }

 private:
  std::shared_ptr<nn::Linear> pooler_;
};

class VocabularyBias : public nn::Layer {
 public:
  explicit VocabularyBias(const nn::Division& vocabulary)
      : bias(declare("bias", {vocabulary.whole}, nn::Initializer::constant(0), {}, {0, vocabulary.own}).tensor()) {}

  at::Tensor bias;
};

class PretrainingHead : public PoolingHead {
 public:
  PretrainingHead(const BertOptions& options, std::shared_ptr<nn::Embedding> words)
      : PoolingHead(options),
        words_(std::move(words)),
        bias_(add<VocabularyBias>("cls.predictions", words_->rows())->bias),
        transform_(linear("cls.predictions.transform.dense", options, width_of(options))),
        norm_(add<nn::LayerNorm>("cls.predictions.transform.LayerNorm", width_of(options), options.norm_epsilon)),
        next_sentence_(linear("cls.seq_relationship", options, 2)) {}

  Tensors forward(const Tensors& inputs, const nn::ForwardContext& context) const {
    const at::Tensor& x = inputs.at(0);
    const at::Tensor masked =
        norm_->forward(transform_->forward(x.slice(0, samples_in(context)), nn::Activation::kGelu));
    const at::Tensor next_sentence = next_sentence_->forward(pool(x, context));
    Tensors outputs = nn::lm_head(masked, *words_, bias_, context);
    outputs.push_back(next_sentence);
    return outputs;
  }

 private:
  std::shared_ptr<nn::Embedding> words_;
  at::Tensor bias_;
  std::shared_ptr<nn::Linear> transform_;
  std::shared_ptr<nn::LayerNorm> norm_;
  std::shared_ptr<nn::Linear> next_sentence_;
};

class ClassificationHead : public PoolingHead {
 public:
  ClassificationHead(const BertOptions& options, int64_t classes)
      : PoolingHead(options),
        classifier_(linear("classifier", options, classes)),
        dropout_{"classifier", options.classifier_dropout.value_or(options.dropout)} {}

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) const {
    const nn::ForwardContext one_row_each = context.with_sequences(nn::SequenceLayout::uniform(samples_in(context), 1));
    return classifier_->forward(kernels::dropout(pool(x, context), dropout_.mask(*this, one_row_each)));
  }

 private:
  std::shared_ptr<nn::Linear> classifier_;
  nn::DropoutSite dropout_;
};

Tensors prepare(const Tensors& inputs, nn::ForwardContext& context) {
  const PackedTokens tokens = PackedTokens::from(inputs);
  context.sequences = {tokens.offsets};
  context.output_rows = tokens.output_rows;
  context.labels = nn::TokenLabels{tokens.masked_ids, tokens.masked_weights};
  return {tokens.ids, tokens.segments, tokens.positions};
}

void check_fit(const BertOptions& options, const TextSchema& text) {
  if (options.vocab_size && *options.vocab_size < text.tokenizer->size()) {
    throw OptionError("vocab_size", "is {}, but data.vocab has {} tokens; use the model's own vocabulary",
                      *options.vocab_size, text.tokenizer->size());
  }
  if (options.positions == Positions::kAbsolute && options.max_positions < text.max_length) {
    throw OptionError("max_positions", "is {}, but samples have up to {} tokens; raise it, or lower data.max_length",
                      options.max_positions, text.max_length);
  }
  if (options.segments < text.segments)
    throw OptionError("segments", "must be at least the {} that the data has; got {}", text.segments, options.segments);
}

}  // namespace

std::unique_ptr<Model> build_network(const BertOptions& options, const Model::Context& context) {
  const TextSchema text = TextSchema::from(context.schema);
  check_fit(options, text);

  auto model = std::make_unique<Model>();
  model->prepare = prepare;
  const auto embeddings = std::make_shared<Embeddings>(
      options, nn::Division::of(context.tensor, "vocab_size", options.vocab_size.value_or(text.tokenizer->size())));
  model->add({"bert.embeddings", embeddings, std::bind_front(&Embeddings::forward, embeddings)});
  for (int64_t i = 0; i < options.layers; ++i) add_layer(*model, options, context.tensor, i);
  if (text.classes.empty()) {
    const auto head = std::make_shared<PretrainingHead>(options, embeddings->words());
    model->add({"", head, std::bind_front(&PretrainingHead::forward, head), {embeddings->words()->weight().tensor()}});
    model->output_layer = "cls.seq_relationship";
  } else {
    model->add("", std::make_shared<ClassificationHead>(options, std::ssize(text.classes)));
    model->output_layer = "classifier";
  }
  return model;
}

}  // namespace stoker::bert
