#include <regex>

#include "stoker/base/text.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/kernels/precision.h"
#include "stoker/models/bert_options.h"
#include "stoker/nn/dense.h"
#include "stoker/nn/sequence.h"
#include "stoker/nn/split_layers.h"

namespace stoker {
namespace {

using nn::Activation;

/// `BertOptions`, with nothing left open.
struct Shape : BertOptions {
  Group tensor;

  int64_t width() const { return hidden.value_or(0); }
};

/// A module whose parts have Hugging Face's dotted names.
class Part : public nn::Layer {
 protected:
  explicit Part(Shape shape) : shape_(std::move(shape)) {}

  template <class Child, class... Args>
  std::shared_ptr<Child> add(const std::string& path, Args&&... args) {
    const std::vector<std::string> names = split(path, '.');
    Module* parent = this;
    for (const std::string& name : std::span(names).first(names.size() - 1)) {
      if (!parent->named_children().contains(name)) parent->register_module(name, std::make_shared<Module>());
      parent = parent->named_children()[name].get();
    }
    return parent->register_module(names.back(), std::make_shared<Child>(std::forward<Args>(args)...));
  }

  nn::Initializer initial() const { return nn::Initializer::normal(shape_.initializer_range); }
  auto linear(const std::string& path, int64_t in, int64_t out) { return add<nn::Linear>(path, in, out, initial()); }
  auto square(const std::string& path) { return linear(path, shape_.width(), shape_.width()); }
  auto norm(const std::string& path) { return add<nn::LayerNorm>(path, shape_.width(), shape_.norm_epsilon); }
  auto table(const std::string& path, int64_t rows, int64_t size) {
    return add<nn::Embedding>(path, rows, size, initial());
  }

  Shape shape_;
};

class Embeddings : public Part {
 public:
  Embeddings(const Shape& shape, const nn::Division& words)
      : Part(shape),
        words_(add<nn::SplitEmbedding>("word_embeddings", words, shape.width(), initial())),
        positions_(shape.positions == Positions::kAbsolute
                       ? table("position_embeddings", shape.max_positions, shape.width())
                       : nullptr),
        segments_(table("token_type_embeddings", shape.segments, shape.width())),
        norm_(norm("LayerNorm")) {}

  const at::Tensor& word_table() const { return words_->weight(); }

  /// To the tokens' rows, with the offsets, firsts and wanted rows that every layer passes on.
  Tensors forward(const Tensors& inputs) {
    const auto [ids, segments, positions, offsets, firsts, wanted] = PackedTokens::from(inputs);
    at::Tensor x = words_->forward(ids) + segments_->forward(segments);
    if (positions_) x = x + positions_->forward(positions);
    return {kernels::dropout(norm_->forward(kernels::lowered(x)), dropout_.draw(*this, offsets)), offsets, firsts,
            wanted};
  }

 private:
  std::shared_ptr<nn::SplitEmbedding> words_;
  std::shared_ptr<nn::Embedding> positions_, segments_;
  std::shared_ptr<nn::LayerNorm> norm_;
  nn::DropoutSite dropout_{"embeddings", shape_.dropout};
};

/// The first half of a layer. The halves are blocks of their own, so that a pipeline's stages can be more even.
class Attention : public Part {
 public:
  Attention(const Shape& shape, int64_t number)
      : Part(shape),
        is_last_(number + 1 == shape.layers),
        heads_(shape.tensor, shape.heads.value_or(1), shape.width()),
        query_(projection("self.query")),
        key_(projection("self.key")),
        value_(projection("self.value")),
        relative_(shape.positions == Positions::kRelative
                      ? table("self.relative_positions", 2 * shape.relative_reach + 1, heads_.size)
                      : nullptr),
        mix_(add<nn::RowLinear>("output.dense", heads_.features, shape.width(), initial())),
        norm_(norm("output.LayerNorm")),
        attention_dropout_{fmt::format("{}.attention", number), shape.attention_dropout.value_or(shape.dropout)},
        mix_dropout_{fmt::format("{}.mix", number), shape.dropout} {}

  Tensors forward(const Tensors& inputs) {
    const auto& [offsets, firsts, wanted] = std::tie(inputs[1], inputs[2], inputs[3]);
    at::Tensor x = inputs[0];
    const at::Tensor qkv = nn::ColumnLinear::side_by_side(x, {query_, key_, value_});
    const at::Tensor relative = relative_ ? kernels::fan_out(relative_->weight(), shape_.tensor) : at::Tensor();
    at::Tensor context =
        kernels::self_attention(qkv, relative, heads_.attention(offsets, attention_dropout_.draw(*this, offsets)));
    // After the last attention, no token affects another, so only those that the heads read go on.
    const at::Tensor rows = is_last_ ? wanted : at::Tensor();
    if (is_last_) {
      x = kernels::take_rows(x, rows);
      context = kernels::take_rows(context, rows);
    }
    return {norm_->forward(mix_->forward(context), x, mix_dropout_.draw(*this, offsets, rows)), offsets, firsts,
            wanted};
  }

 private:
  std::shared_ptr<nn::ColumnLinear> projection(const std::string& path) {
    return add<nn::ColumnLinear>(path, shape_.width(), heads_.features, initial());
  }

  bool is_last_;
  nn::Heads heads_;
  std::shared_ptr<nn::ColumnLinear> query_, key_, value_;
  std::shared_ptr<nn::Embedding> relative_;
  std::shared_ptr<nn::RowLinear> mix_;
  std::shared_ptr<nn::LayerNorm> norm_;
  nn::DropoutSite attention_dropout_, mix_dropout_;
};

class FeedForward : public Part {
 public:
  FeedForward(const Shape& shape, int64_t number)
      : Part(shape),
        is_last_(number + 1 == shape.layers),
        features_(nn::Division::of(shape.tensor, "feed_forward", shape.feed_forward.value_or(0))),
        widen_(add<nn::ColumnLinear>("intermediate.dense", shape.width(), features_, initial())),
        narrow_(add<nn::RowLinear>("output.dense", features_, shape.width(), initial())),
        norm_(norm("output.LayerNorm")),
        dropout_{fmt::format("{}.output", number), shape.dropout} {}

  Tensors forward(const Tensors& inputs) {
    const auto& [x, offsets, firsts, wanted] = std::tie(inputs[0], inputs[1], inputs[2], inputs[3]);
    const at::Tensor y = narrow_->forward(widen_->forward(x, Activation::kGelu));
    return {norm_->forward(y, x, dropout_.draw(*this, offsets, is_last_ ? wanted : at::Tensor())), offsets, firsts,
            wanted};
  }

 private:
  bool is_last_;
  nn::Division features_;
  std::shared_ptr<nn::ColumnLinear> widen_;
  std::shared_ptr<nn::RowLinear> narrow_;
  std::shared_ptr<nn::LayerNorm> norm_;
  nn::DropoutSite dropout_;
};

/// The heads get each sample's first token, and then the masked slots.
class Heads : public Part {
 protected:
  explicit Heads(const Shape& shape) : Part(shape), pooler_(square("bert.pooler.dense")) {}

  static int64_t samples(const Tensors& inputs) { return inputs[2].numel(); }
  at::Tensor pool(const Tensors& inputs) const {
    return at::tanh(pooler_->forward(inputs[0].slice(0, 0, samples(inputs))));
  }

 private:
  std::shared_ptr<nn::Linear> pooler_;
};

class WordBias : public nn::Layer {
 public:
  explicit WordBias(const nn::Division& words)
      : bias(declare("bias", {words.whole}, nn::Initializer::constant(0), {}, {0, words.own})) {}
  at::Tensor bias;
};

class PretrainingHeads : public Heads {
 public:
  PretrainingHeads(const Shape& shape, const at::Tensor& word_table, const nn::Division& words)
      : Heads(shape),
        decoder_{word_table, add<WordBias>("cls.predictions", words)->bias},
        transform_(square("cls.predictions.transform.dense")),
        norm_(norm("cls.predictions.transform.LayerNorm")),
        next_sentence_(linear("cls.seq_relationship", shape.width(), 2)) {}

  Tensors forward(const Tensors& inputs) {
    const at::Tensor slots =
        norm_->forward(transform_->forward(inputs[0].slice(0, samples(inputs)), Activation::kGelu));
    return {slots, decoder_.weight, decoder_.bias, next_sentence_->forward(pool(inputs))};
  }

 private:
  kernels::Affine decoder_;
  std::shared_ptr<nn::Linear> transform_;
  std::shared_ptr<nn::LayerNorm> norm_;
  std::shared_ptr<nn::Linear> next_sentence_;
};

class ClassificationHead : public Heads {
 public:
  ClassificationHead(const Shape& shape, int64_t classes)
      : Heads(shape), classifier_(linear("classifier", shape.width(), classes)) {}

  Tensors forward(const Tensors& inputs) {
    const at::Tensor one_row_each = at::arange(samples(inputs) + 1, at::kLong);
    return {classifier_->forward(kernels::dropout(pool(inputs), dropout_.draw(*this, one_row_each)))};
  }

 private:
  std::shared_ptr<nn::Linear> classifier_;
  nn::DropoutSite dropout_{"classifier", shape_.classifier_dropout.value_or(shape_.dropout)};
};

/// Files from over the years differ in their names for the same tensors.
std::string current_name(std::string name) {
  static const std::array<std::pair<std::regex, const char*>, 6> kRenamings{{
      {std::regex(R"(LayerNorm\.gamma$)"), "LayerNorm.weight"},
      {std::regex(R"(LayerNorm\.beta$)"), "LayerNorm.bias"},
      {std::regex(R"(^(embeddings|encoder|pooler)\.)"), "bert.$1."},
      {std::regex(R"(^cls\.predictions\.decoder\.weight$)"), "bert.embeddings.word_embeddings.weight"},
      {std::regex(R"(^cls\.predictions\.decoder\.bias$)"), "cls.predictions.bias"},
      {std::regex(R"(^.*\.position_ids$)"), ""},
  }};
  for (const auto& [old, current] : kRenamings) name = std::regex_replace(name, old, current);
  return name;
}

void check_fit(const Shape& shape, const TextSchema& text) {
  if (shape.vocab_size && *shape.vocab_size < text.tokenizer->size()) {
    throw OptionError("vocab_size", "is {}, but data.vocab has {} tokens; use the model's own vocabulary",
                      *shape.vocab_size, text.tokenizer->size());
  }
  if (shape.positions == Positions::kAbsolute && shape.max_positions < text.max_length) {
    throw OptionError("max_positions", "is {}, but samples have up to {} tokens; raise it, or lower data.max_length",
                      shape.max_positions, text.max_length);
  }
  if (shape.segments < text.segments)
    throw OptionError("segments", "must be at least the {} that the data has; got {}", text.segments, shape.segments);
}

}  // namespace

std::unique_ptr<Model> BertOptions::build(const Model::Context& context) const {
  const TextSchema text = TextSchema::from(context.schema);
  Shape shape{*this, context.tensor};
  shape.complete();
  check_fit(shape, text);

  auto model = std::make_unique<Model>();
  const auto add = [&](const std::string& prefix, const auto& part, const Tensors& borrowed = {}) {
    model->add({prefix, part, [part](const Tensors& inputs) { return part->forward(inputs); }, borrowed});
  };
  model->vocabulary = nn::Division::of(shape.tensor, "vocab_size", vocab_size.value_or(text.tokenizer->size()));
  const auto embeddings = std::make_shared<Embeddings>(shape, model->vocabulary);
  add("bert.embeddings", embeddings);
  for (int64_t i = 0; i < shape.layers; ++i) {
    add(fmt::format("bert.encoder.layer.{}.attention", i), std::make_shared<Attention>(shape, i));
    add(fmt::format("bert.encoder.layer.{}", i), std::make_shared<FeedForward>(shape, i));
  }
  if (text.classes.empty()) {
    const at::Tensor& table = embeddings->word_table();
    add("", std::make_shared<PretrainingHeads>(shape, table, model->vocabulary), {table});
  } else {
    add("", std::make_shared<ClassificationHead>(shape, std::ssize(text.classes)));
  }
  model->import_rules = {
      .rename = current_name,
      .heads = {"bert.pooler", "cls.predictions", "cls.seq_relationship", "classifier", "qa_outputs"},
      .class_head = "classifier",
      .token_table = "bert.embeddings.word_embeddings.weight"};
  return model;
}

}  // namespace stoker
