#include <ATen/SDPBackend.h>
#include <c10/util/ScopeExit.h>
#include <torch/autograd.h>

#include "stoker/kernels/aten/padded_attention.h"
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::gpu {
namespace {

/// Calls one of LibTorch's fused attention operators, so that its backward pass is deterministic. Those operators
/// choose their deterministic algorithm only in LibTorch's strict mode, which cannot stay on because it makes every
/// operator without one throw. So the call has an autograd graph of its own, which is run in that mode.
class FusedAttention final : public Op {
 public:
  using Function = std::function<at::Tensor(const Tensors&)>;

  FusedAttention(Function function, at::IntArrayRef output_shape)
      : Op("attention"), function_(std::move(function)), output_shape_(output_shape.vec()) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override {
    bool is_tracked = false;
    for (size_t i = 0; i < inputs.size(); ++i) is_tracked |= wants_gradient(i);
    for (const at::Tensor& input : inputs) leaves_.push_back(input.detach().requires_grad_(is_tracked));
    const at::AutoGradMode tracks(is_tracked);
    output_ = inputs[0].is_meta() ? inputs[0].new_empty(output_shape_) : function_(leaves_);
    return output_.detach();
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override {
    const at::Tensor output = std::exchange(output_, {});
    const Tensors leaves = std::exchange(leaves_, {});
    if (gradient.is_meta()) {
      Tensors gradients;
      for (const at::Tensor& leaf : leaves) gradients.push_back(at::empty_like(leaf));
      return gradients;
    }
    at::Context& context = at::globalContext();
    const auto restore = c10::make_scope_exit(
        [&, was_on = context.deterministicAlgorithms(), only_warned = context.deterministicAlgorithmsWarnOnly()] {
          context.setDeterministicAlgorithms(was_on, only_warned);
        });
    context.setDeterministicAlgorithms(true, /*warn_only=*/false);
    return torch::autograd::grad({output}, leaves, {gradient});
  }

 private:
  Function function_;
  std::vector<int64_t> output_shape_;
  Tensors leaves_;
  at::Tensor output_;
};

/// Whether flash attention takes heads of this type and size on this GPU. It needs half precision and Ampere or later.
bool has_flash_attention(const at::Tensor& x, int64_t head_size, double dropout_rate) {
  if (!at::isReducedFloatingType(x.scalar_type()) || head_size % 8 != 0) return false;
  if (x.is_meta()) return true;
  const at::Tensor sample = x.new_empty({1, 1, 2, head_size}).requires_grad_(at::GradMode::is_enabled());
  return at::_fused_sdp_choice(sample, sample, sample, {}, dropout_rate) ==
         static_cast<int64_t>(at::SDPBackend::flash_attention);
}

/// Calls `work` while the device's generator has a seed that is made of the dropout's keys. The keys differ between the
/// ranks of a tensor group, so their heads get different masks, and yet their generators stay in step.
at::Tensor with_seed_of(const Dropout& dropout, at::Device device, const std::function<at::Tensor()>& work) {
  if (dropout.rate == 0) return work();
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const auto restore = c10::make_scope_exit([&, state = generator.get_state()] { generator.set_state(state); });
  const auto key = [&](int64_t row) { return static_cast<uint64_t>(dropout.keys[row].item<int64_t>()); };
  generator.set_current_seed(key(0) << 32 | key(-1));
  return work();
}

bool hides_old_keys(const Attention& attention) {
  return attention.window && *attention.window < attention.queries.longest();
}

/// `inputs` are the packed queries, keys and values, as one matrix or with the queries in a matrix of their own. The
/// queries have `hidden` columns.
at::Tensor flash_attention(const Tensors& inputs, int64_t hidden, const SequenceLayout& keys,
                           const Attention& attention) {
  const auto attend = [=](const Tensors& leaves) {
    const auto heads_of = [&](const at::Tensor& x) { return x.unflatten(1, {-1, hidden / attention.heads}); };
    const int64_t groups = attention.key_heads();
    // Each of these is a view [T, heads, size].
    Tensors qkv =
        heads_of(leaves.back()).split_with_sizes({leaves.size() == 1 ? attention.heads : 0, groups, groups}, 1);
    if (leaves.size() > 1) qkv.front() = heads_of(leaves.front());
    const at::Device device = qkv[0].device();
    const std::optional earlier_keys =
        hides_old_keys(attention) ? std::optional(attention.window.value_or(1) - 1) : std::nullopt;
    return with_seed_of(attention.dropout, device, [&] {
      const auto outputs = at::_flash_attention_forward(
          qkv[0], qkv[1], qkv[2], attention.queries.offsets_on(device), keys.offsets_on(device),
          attention.queries.longest(), keys.longest(), attention.dropout.rate, attention.causal,
          /*return_debug_mask=*/false, /*scale=*/std::nullopt, earlier_keys);
      return std::get<0>(outputs).flatten(1);
    });
  };
  const std::array shape{inputs[0].size(0), hidden};
  return kernels::apply(c10::make_intrusive<FusedAttention>(attend, shape), inputs);
}

/// Attends to padded heads with `scaled_dot_product_attention`, which does not hold the scores in memory.
at::Tensor padded_fused_attention(const Tensors& qkv, const SequenceLayout& keys, const Attention& attention) {
  const auto attend = [=](const Tensors& x) {
    // Padding comes after the tokens, so causal self-attention never reaches it.
    const bool needs_mask =
        hides_old_keys(attention) ||
        (!keys.is_uniform() && !(attention.causal && keys.offsets().is_same(attention.queries.offsets())));
    const std::optional mask =
        needs_mask ? std::optional(aten::visible_keys(attention, keys, x[0].device())) : std::nullopt;
    return at::scaled_dot_product_attention(x[0], x[1], x[2], mask, 0, attention.causal && !needs_mask);
  };
  return kernels::apply(c10::make_intrusive<FusedAttention>(attend, qkv[0].sizes()), qkv);
}

/// `inputs` are as for `flash_attention`. Where that cannot run, dropout uses Stoker's own masks, which need the
/// scores.
at::Tensor attend(const Tensors& inputs, int64_t hidden, const at::Tensor& relative, const SequenceLayout& keys,
                  const Attention& attention) {
  // Flash attention aligns a causal mask with the ends of the sequences, which is wrong if their lengths differ.
  const bool suits_flash =
      !relative.defined() && attention.queries.shortest() > 0 && (inputs.size() == 1 || !attention.causal);
  if (suits_flash && has_flash_attention(inputs[0], hidden / attention.heads, attention.dropout.rate))
    return flash_attention(inputs, hidden, keys, attention);

  Tensors qkv = inputs.size() == 1 ? aten::pad_qkv(inputs[0], attention)
                                   : aten::pad_heads(inputs[0], attention.queries, 1, attention.heads);
  if (inputs.size() > 1)
    std::ranges::copy(aten::pad_heads(inputs[1], keys, 2, attention.heads), std::back_inserter(qkv));
  const bool needs_scores = relative.defined() || attention.dropout.rate > 0;
  return aten::pack_heads(needs_scores ? aten::attend_padded(qkv, relative, attention, keys, drop)
                                       : padded_fused_attention(qkv, keys, attention),
                          attention.queries);
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.self_attention = [](const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention) {
    return attend({qkv.contiguous()}, attention.heads * attention.head_size(qkv), relative, attention.queries,
                  attention);
  };
  table.cross_attention = [](const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                             const Attention& attention) {
    return attend({queries.contiguous(), keys_and_values.contiguous()}, queries.size(1), {}, keys, attention);
  };
}

}  // namespace stoker::kernels::gpu
