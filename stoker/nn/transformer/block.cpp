#include "stoker/nn/transformer/block.h"

#include "stoker/nn/token_split.h"

namespace stoker::nn {

TransformerBlock::TransformerBlock(const TransformerBlockOptions& options)
    : norm_place_(options.norm), is_last_(options.is_last), gathers_rows_(options.gathers_rows) {
  TORCH_CHECK(!options.has_rms_norm || options.norm == NormPlace::kPre, "RMSNorm must come before its sublayer");
  const auto build = [&]<class Part>(std::optional<Residual<Part>>& target, const auto& wanted) {
    if (!wanted) return;
    target = Residual<Part>{Part(*this, options.dimensions, wanted->options), wanted->residual};
    if (!wanted->residual.scale_name.empty())
      target->scale = add<LayerScale>(wanted->residual.scale_name, options.dimensions.hidden);
    const std::string& name = wanted->residual.norm_name;
    if (options.has_rms_norm) {
      target->rms_norm = add<RmsNorm>(name, options.dimensions.hidden, options.norm_epsilon);
    } else {
      target->norm = add<LayerNorm>(name, options.dimensions.hidden, options.norm_epsilon);
    }
  };
  build(self_attention_, options.self_attention);
  build(cross_attention_, options.cross_attention);
  build(mlp_, options.mlp);
}

template <class Part, class Branch>
at::Tensor TransformerBlock::apply(const Residual<Part>& sublayer, const at::Tensor& x, const at::Tensor& skip,
                                   const at::Tensor& rows, const ForwardContext& context, const Branch& branch) const {
  const TokenSplit split(context, rows);
  const at::Tensor own = split.own_rows();
  const bool is_pre_norm = norm_place_ == NormPlace::kPre;
  at::Tensor y = branch(sublayer.part, is_pre_norm ? sublayer.normalize(x, split.tensor()) : x);
  if (sublayer.scale) y = sublayer.scale->forward(y, split.tensor());
  y = sublayer.options.stochastic_depth.drop_sequences(y, *this, context, own);
  const kernels::Dropout dropout = sublayer.options.dropout.mask(*this, context, own);
  return is_pre_norm ? kernels::dropout(y, dropout) + skip : sublayer.norm->forward(y, skip, dropout, split.tensor());
}

at::Tensor TransformerBlock::forward(at::Tensor x, const ForwardContext& context, const at::Tensor& source) const {
  const at::Tensor rows = is_last_ ? context.output_rows : at::Tensor();
  const TokenSplit outputs(context, rows);
  if (self_attention_) {
    x = apply(*self_attention_, x, TokenSplit(context).select(x, outputs), rows, context,
              [&](const MultiHeadAttention& attention, const at::Tensor& input) {
                return attention.self_attention(input, context, rows);
              });
  }
  if (cross_attention_) {
    x = apply(*cross_attention_, x, x, rows, context,
              [&](const MultiHeadAttention& attention, const at::Tensor& input) {
                return attention.cross_attention(input, source, context);
              });
  }
  if (mlp_)
    x = apply(*mlp_, x, x, rows, context,
              [&](const Mlp& mlp, const at::Tensor& input) { return mlp.forward(input, context, rows); });
  return gathers_rows_ ? outputs.gather(x) : x;
}

}  // namespace stoker::nn
