#include "stoker/models/transformer_layers.h"

#include <bit>
#include <cmath>

#include "stoker/kernels/precision.h"

namespace stoker::transformer {
namespace {

std::shared_ptr<nn::ColumnLinear> make_linear(int64_t in, const nn::Division& out) {
  return std::make_shared<nn::ColumnLinear>(in, out, nn::Initializer::uniform(1 / std::sqrt(in)));
}

std::shared_ptr<nn::RowLinear> make_linear(const nn::Division& in, int64_t out) {
  return std::make_shared<nn::RowLinear>(in, out, nn::Initializer::uniform(1 / std::sqrt(in.whole)));
}

/// Row p has sin(p / 10000^(2i / size)) for each i below size / 2, and then the cosines.
at::Tensor make_sinusoids(int64_t count, int64_t size) {
  const at::Tensor table = at::empty({count, 2, size / 2}, at::kDouble);
  auto cells = table.accessor<double, 3>();
  for (int64_t i = 0; i < size / 2; ++i) {
    const double period = std::pow(10000, static_cast<double>(2 * i) / static_cast<double>(size));
    for (int64_t position = 0; position < count; ++position) {
      cells[position][0][i] = std::sin(static_cast<double>(position) / period);
      cells[position][1][i] = std::cos(static_cast<double>(position) / period);
    }
  }
  return table.flatten(1);
}

}  // namespace

std::shared_ptr<nn::LayerNorm> make_norm(const TransformerOptions& options) {
  return std::make_shared<nn::LayerNorm>(options.hidden, kernels::kNormEpsilon);
}

TokenEmbedding::TokenEmbedding(const TransformerOptions& options, const Group& tensor, int64_t tokens)
    : SplitEmbedding(nn::Division::of(tensor, "", tokens), options.hidden,
                     nn::Initializer::normal(1 / std::sqrt(options.hidden))),
      dropout_(options.dropout) {}

at::Tensor TokenEmbedding::embed(const Sequences& ids, const std::string& name) {
  const at::Tensor starts = ids.offsets.slice(0, 0, -1).repeat_interleave(ids.offsets.diff());
  return kernels::dropout(embed(ids.rows, at::arange(starts.numel(), at::kLong) - starts),
                          nn::DropoutSite{name, dropout_}.draw(*this, ids.offsets));
}

at::Tensor TokenEmbedding::embed_at(const at::Tensor& ids, int64_t position) {
  return embed(ids, at::full_like(ids, position));
}

at::Tensor TokenEmbedding::embed(const at::Tensor& ids, const at::Tensor& positions) {
  const int64_t size = weight().size(1);
  const int64_t needed = positions.max().item<int64_t>() + 1;
  if (!sinusoids_.defined() || sinusoids_.size(0) < needed) {
    const auto count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(needed)));
    sinusoids_ = make_sinusoids(count, size).to(weight().options());
  }
  return kernels::lowered(forward(ids) * std::sqrt(size) + kernels::take_rows(sinusoids_, positions));
}

MultiHeadAttention::MultiHeadAttention(const TransformerOptions& options, const Group& tensor, const std::string& name)
    : heads_(tensor, options.heads.value_or(1), options.hidden),
      query_(register_module("q_proj", make_linear(options.hidden, heads_.features))),
      key_(register_module("k_proj", make_linear(options.hidden, heads_.features))),
      value_(register_module("v_proj", make_linear(options.hidden, heads_.features))),
      out_(register_module("out_proj", make_linear(heads_.features, options.hidden))),
      dropout_{name, options.attention_dropout.value_or(options.dropout)} {}

at::Tensor MultiHeadAttention::within(const Sequences& x, bool causal) const {
  const at::Tensor qkv = nn::ColumnLinear::side_by_side(x.rows, {query_, key_, value_});
  return out_->forward(
      kernels::self_attention(qkv, {}, heads_.attention(x.offsets, dropout_.draw(*this, x.offsets), causal)));
}

at::Tensor MultiHeadAttention::over(const Sequences& x, const Sequences& memory) const {
  return out_->forward(kernels::cross_attention(query_->forward(x.rows), memory.rows, memory.offsets,
                                                heads_.attention(x.offsets, dropout_.draw(*this, x.offsets))));
}

at::Tensor MultiHeadAttention::keys_and_values(const at::Tensor& rows) const {
  return nn::ColumnLinear::side_by_side(rows, {key_, value_});
}

Layer::Layer(const TransformerOptions& options, const Group& tensor, const std::string& name, bool in_decoder)
    : name_(name), options_(options) {
  self_ = register_module("self_attn", std::make_shared<MultiHeadAttention>(options, tensor, name + ".self_attn"));
  self_norm_ = register_module("self_attn_layer_norm", make_norm(options));
  if (in_decoder) {
    cross_ =
        register_module("encoder_attn", std::make_shared<MultiHeadAttention>(options, tensor, name + ".encoder_attn"));
    cross_norm_ = register_module("encoder_attn_layer_norm", make_norm(options));
  }
  const nn::Division features = nn::Division::of(tensor, "feed_forward", options.feed_forward.value_or(0));
  widen_ = register_module("fc1", make_linear(options.hidden, features));
  narrow_ = register_module("fc2", make_linear(features, options.hidden));
  final_norm_ = register_module("final_layer_norm", make_norm(options));
}

at::Tensor Layer::encode(const Sequences& x) const {
  const auto attend = [&](const at::Tensor& rows) { return self_->within({rows, x.offsets}, /*causal=*/false); };
  return feed_forward({residual(x, *self_norm_, "self", attend), x.offsets});
}

at::Tensor Layer::decode(const Sequences& x, const Sequences& source) const {
  const auto attend = [&](const at::Tensor& rows) { return self_->within({rows, x.offsets}, /*causal=*/true); };
  const at::Tensor y = residual(x, *self_norm_, "self", attend);
  return feed_forward({attend_to_source({y, x.offsets}, start(source).source), x.offsets});
}

Layer::Cache Layer::start(const Sequences& source) const {
  return {{cross_->keys_and_values(source.rows), source.offsets}};
}

at::Tensor Layer::advance(const at::Tensor& x, const Decoding::Step& step, Cache& cache) const {
  const at::Tensor one_row_each = at::arange(x.size(0) + 1, at::kLong);
  const auto attend = [&](const at::Tensor& rows) {
    const at::Tensor latest = self_->keys_and_values(rows).unsqueeze(1);
    cache.past =
        cache.past.defined() ? at::cat({cache.past.index_select(0, step.parents.to(x.device())), latest}, 1) : latest;
    return self_->over({rows, one_row_each}, {cache.past.flatten(0, 1), one_row_each * cache.past.size(1)});
  };
  const at::Tensor y = residual({x, one_row_each}, *self_norm_, "self", attend);
  return feed_forward({attend_to_source({y, step.offsets}, cache.source), step.offsets});
}

at::Tensor Layer::residual(const Sequences& x, const nn::LayerNorm& norm, const char* site,
                           const Branch& branch) const {
  const kernels::Dropout dropout = nn::DropoutSite{name_ + "." + site, options_.dropout}.draw(*this, x.offsets);
  if (options_.norm == NormPlace::kPost) return norm.forward(branch(x.rows), x.rows, dropout);
  return kernels::dropout(branch(norm.forward(x.rows)), dropout) + x.rows;
}

at::Tensor Layer::attend_to_source(const Sequences& x, const Sequences& memory) const {
  return residual(x, *cross_norm_, "cross",
                  [&](const at::Tensor& rows) { return cross_->over({rows, x.offsets}, memory); });
}

at::Tensor Layer::feed_forward(const Sequences& x) const {
  return residual(x, *final_norm_, "feed_forward", [&](const at::Tensor& rows) {
    return narrow_->forward(widen_->forward(rows, nn::Activation::kRelu));
  });
}

}  // namespace stoker::transformer
