#include "stoker/models/bert/heads.h"

#include "stoker/kernels/precision.h"
#include "stoker/nn/token_split.h"
#include "stoker/nn/transformer/lm_head.h"

namespace stoker::bert {
namespace {

/// A head gets the rows of `PackedTokens::output_rows`: each text's first token, and then the masked tokens.
class Head : public nn::Layer {
 protected:
  std::shared_ptr<nn::Linear> linear(const std::string& path, const Structure& structure, int64_t out) {
    return add<nn::Linear>(path, structure.hidden(), out, structure.initializer());
  }

  static int64_t texts_in(const nn::ForwardContext& context) {
    return context.output_rows.numel() - (context.labels ? context.labels->ids.numel() : 0);
  }
};

class VocabularyBias : public nn::Layer {
 public:
  explicit VocabularyBias(const nn::Division& vocabulary)
      : bias(declare("bias", {vocabulary.whole}, nn::Initializer::constant(0), {}, {0, vocabulary.own}).tensor()) {}

  at::Tensor bias;
};

class PretrainingHead : public Head {
 public:
  PretrainingHead(const Structure& structure, std::shared_ptr<nn::Embedding> words)
      : pooler_(linear(structure.pooler, structure, structure.hidden())),
        words_(std::move(words)),
        bias_(add<VocabularyBias>("cls.predictions", words_->rows())->bias),
        transform_(linear("cls.predictions.transform.dense", structure, structure.hidden())),
        norm_(add<nn::LayerNorm>("cls.predictions.transform.LayerNorm", structure.hidden(),
                                 structure.options.norm_epsilon)),
        next_sentence_(linear("cls.seq_relationship", structure, 2)) {}

  Tensors forward(const Tensors& inputs, const nn::ForwardContext& context) const {
    const at::Tensor& x = inputs.at(0);
    const nn::TokenSplit split(context, context.output_rows.slice(0, texts_in(context)));
    const at::Tensor masked = norm_->forward(
        transform_->forward(split.narrow_to_tensor_group(x.slice(0, texts_in(context))), nn::Activation::kGelu));
    const at::Tensor next_sentence =
        next_sentence_->forward(at::tanh(pooler_->forward(x.slice(0, 0, texts_in(context)))));
    Tensors outputs = nn::lm_head(masked, split, *words_, bias_, context);
    outputs.push_back(next_sentence);
    return outputs;
  }

 private:
  std::shared_ptr<nn::Linear> pooler_;
  std::shared_ptr<nn::Embedding> words_;
  at::Tensor bias_;
  std::shared_ptr<nn::Linear> transform_;
  std::shared_ptr<nn::LayerNorm> norm_;
  std::shared_ptr<nn::Linear> next_sentence_;
};

double classifier_dropout(const BertOptions& options) { return options.classifier_dropout.value_or(options.dropout); }

/// Maps each text's first token to [N, outputs].
class ClassificationHead : public Head {
 public:
  ClassificationHead(const Structure& structure, int64_t outputs)
      : pooler_(linear(structure.pooler, structure, structure.hidden())),
        classifier_(linear(structure.classifier, structure, outputs)),
        has_relu_(structure.is_distilled()),
        input_dropout_{"pooler", structure.encoder == "roberta" ? classifier_dropout(structure.options) : 0},
        dropout_{"classifier", classifier_dropout(structure.options)} {}

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) const {
    const nn::ForwardContext one_row_each = context.with_sequences(nn::SequenceLayout::uniform(texts_in(context), 1));
    const at::Tensor pooled =
        pooler_->forward(kernels::dropout(x.slice(0, 0, texts_in(context)), input_dropout_.mask(*this, one_row_each)));
    return classifier_->forward(
        kernels::dropout(has_relu_ ? at::relu(pooled) : at::tanh(pooled), dropout_.mask(*this, one_row_each)));
  }

 private:
  std::shared_ptr<nn::Linear> pooler_;
  std::shared_ptr<nn::Linear> classifier_;
  bool has_relu_;
  nn::DropoutSite input_dropout_;
  nn::DropoutSite dropout_;
};

/// Maps the first token of each word to [words, tags].
class TaggingHead : public Head {
 public:
  TaggingHead(const Structure& structure, int64_t tags)
      : classifier_(linear(structure.classifier, structure, tags)),
        dropout_{"classifier",
                 structure.is_distilled() ? structure.options.dropout : classifier_dropout(structure.options)} {}

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) const {
    const int64_t first = texts_in(context);
    return classifier_->forward(
        kernels::dropout(x.slice(0, first), dropout_.mask(*this, context, context.output_rows.slice(0, first))));
  }

 private:
  std::shared_ptr<nn::Linear> classifier_;
  nn::DropoutSite dropout_;
};

/// Returns a vector for each text, in full precision. With mean pooling, it gets the rows of all tokens.
class EmbeddingHead : public Head {
 public:
  explicit EmbeddingHead(const BertOptions& options) : pooling_(options.pooling), normalizes_(options.normalize) {}

  at::Tensor forward(const at::Tensor& x, const nn::ForwardContext& context) const {
    const at::Tensor vectors = pooling_ == Pooling::kMean ? mean_of_tokens(x, context) : kernels::to_fp32(x);
    return normalizes_ ? vectors * vectors.square().sum(1, /*keepdim=*/true).clamp_min(1e-24).rsqrt() : vectors;
  }

 private:
  static at::Tensor mean_of_tokens(const at::Tensor& x, const nn::ForwardContext& context) {
    const nn::SequenceLayout texts(context.sequences.offsets().slice(0, 0, texts_in(context) + 1));
    const nn::SequenceLayout::Padding& padding = texts.padding_on(at::kCPU);
    const at::Tensor tokens = kernels::to_fp32(kernels::embedding(x, padding.rows.flatten()))
                                  .view({texts.count(), texts.longest(), x.size(1)});
    const at::Tensor shares = padding.is_token.to(at::kDouble) / texts.offsets().diff().unsqueeze(1);
    return (tokens * move_to(shares.unsqueeze(2), tokens.options())).sum(1);
  }

  Pooling pooling_;
  bool normalizes_;
};

}  // namespace

void add_head(Model& model, const Structure& structure, const TextSchema& text,
              const std::shared_ptr<nn::Embedding>& words) {
  model.output_layer = structure.classifier;
  if (text.is_for_pretraining()) {
    const auto head = std::make_shared<PretrainingHead>(structure, words);
    model.add({"", head, std::bind_front(&PretrainingHead::forward, head), {words->weight().tensor()}});
    model.output_layer = "cls.seq_relationship";
  } else if (text.target == Target::kEmbedding) {
    model.add("", std::make_shared<EmbeddingHead>(structure.options));
  } else if (text.target == Target::kTags) {
    model.add("", std::make_shared<TaggingHead>(structure, std::ssize(text.classes)));
  } else {
    model.add("", std::make_shared<ClassificationHead>(structure, std::ssize(text.classes)));
  }
}

}  // namespace stoker::bert
