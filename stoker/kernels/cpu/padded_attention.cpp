// Attention with a bias or a mask, on strided views of the heads. As in attention.cpp, the scores exist only for one
// block of queries, and the backward pass recomputes them.
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/cpu/small_products.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::cpu {
namespace {

/// The buffers with which one thread processes one head after another.
class alignas(64) PaddedHead {
 public:
  /// `inputs` are the queries, the keys, the values and the bias.
  PaddedHead(const Tensors& inputs, const PaddedAttention& attention, const RowMasks& masks, Arithmetic arithmetic)
      : inputs_(inputs), masks_(masks), scale_(static_cast<float>(attention.scale)), causal_(attention.causal) {
    for (Factor* factor : {&keys_transposed_, &keys_, &values_, &block_}) factor->use(arithmetic);
  }

  void select(int64_t sample, int64_t head) {
    sample_ = sample;
    head_ = head;
    load(inputs_[0], q_);
    load(inputs_[1], k_);
    load(inputs_[2], v_);
    keys_transposed_.pack_transposed(k_);
  }

  void forward(const at::Tensor& y) {
    values_.pack(v_);
    out_.reset(q_.rows(), q_.columns());
    for (int64_t first = 0; first < q_.rows(); first += kQueries) {
      const Range keys = find_probabilities(first);
      for (int64_t i = 0; i < p_.rows() && masks_.is_on(); ++i) simd_.drop(p_[i], keys.size(), mask(first + i), p_[i]);
      values_.add_product(p_.from(0), p_.rows(), keys, out_[first]);
    }
    store(out_, y);
  }

  /// Writes the gradients of the inputs. That of the bias may be undefined, and is the scale times too large.
  void backward(const at::Tensor& dy, const Tensors& gradients) {
    keys_.pack(k_);
    values_.pack_transposed(v_);
    load(dy, out_);
    dq_.reset(q_.rows(), q_.columns());
    for (Scratch* gradient : {&dk_, &dv_}) gradient->reset(k_.rows(), k_.columns());
    for (int64_t first = 0; first < q_.rows(); first += kQueries) {
      const Range keys = find_probabilities(first);
      values_.multiply(out_.from(first), p_.rows(), keys, dscores_);
      for (int64_t i = 0; i < p_.rows(); ++i) {
        simd_.softmax_gradient(p_[i], dscores_[i], keys.size(), scale_, mask(first + i));
        if (gradients[3].defined()) simd_.copy(dscores_[i], keys.size(), row(gradients[3], first + i));
      }
      block_.pack(out_.from(first), p_.rows(), q_.columns());
      block_.add_product(p_.transposed(), keys.size(), dv_[0]);
      block_.pack(q_.from(first), p_.rows(), q_.columns());
      block_.add_product(dscores_.transposed(), keys.size(), dk_[0]);
      keys_.add_product(dscores_.from(0), p_.rows(), keys, dq_[first]);
    }
    store(dq_, gradients[0]);
    store(dk_, gradients[1]);
    store(dv_, gradients[2]);
  }

 private:
  static constexpr int64_t kQueries = 48;

  int64_t keys_seen_by(int64_t query) const { return causal_ ? std::min(query + 1, k_.rows()) : k_.rows(); }

  /// Fills `p_` for the block of queries that starts at `first`, and returns the keys that its columns stand for.
  Range find_probabilities(int64_t first) {
    const int64_t count = std::min(kQueries, q_.rows() - first);
    const Range keys{0, keys_seen_by(first + count - 1)};
    keys_transposed_.multiply(q_.from(first), count, keys, p_);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t seen = keys_seen_by(first + i);
      inputs_[3].defined() ? simd_.biased_softmax(p_[i], row(inputs_[3], first + i).as<float>(), seen, scale_)
                           : simd_.softmax(p_[i], seen, scale_);
      std::fill(p_[i] + seen, p_[i] + keys.end, 0.0F);
    }
    return keys;
  }

  RowMask mask(int64_t query) const { return masks_[sample_ * q_.rows() + query].for_head(head_); }

  simd::Numbers row(const at::Tensor& heads, int64_t position) const {
    return numbers(heads, sample_ * heads.stride(0) + head_ * heads.stride(1) + position * heads.stride(2));
  }

  void load(const at::Tensor& heads, Scratch& to) const {
    to.reshape(heads.size(2), heads.size(3));
    const simd::Numbers from = row(heads, 0);
    for (int64_t i = 0, stride = heads.stride(2); i < to.rows(); ++i)
      simd_.copy(from + i * stride, to.columns(), to[i]);
  }

  void store(Scratch& from, const at::Tensor& heads) const {
    const simd::Numbers to = row(heads, 0);
    for (int64_t i = 0, stride = heads.stride(2); i < from.rows(); ++i)
      simd_.copy(from[i], from.columns(), to + i * stride);
  }

  const simd::RowKernels& simd_ = simd::row_kernels();
  const Tensors& inputs_;
  const RowMasks& masks_;
  float scale_;
  bool causal_;
  int64_t sample_ = 0;
  int64_t head_ = 0;
  // In the backward pass, `out_` holds the gradient of the output.
  Scratch q_, k_, v_, out_, p_, dscores_, dq_, dk_, dv_;
  Factor keys_transposed_, keys_, values_, block_;
};

at::Tensor with_dense_rows(const at::Tensor& heads) {
  return !heads.defined() || heads.stride(3) == 1 ? heads : heads.clone(at::MemoryFormat::Contiguous);
}

/// Returns new heads that lie side by side in each token's row, which is how linear layers read and write them.
at::Tensor new_heads_like(const at::Tensor& heads) {
  return at::empty_permuted(heads.sizes(), {0, 2, 1, 3}, heads.options());
}

class PaddedAttentionOp final : public Op {
 public:
  explicit PaddedAttentionOp(const PaddedAttention& attention)
      : Op("attention"), attention_{.scale = attention.scale, .causal = attention.causal}, masks_(attention.dropout) {}

  int64_t flops(const Tensors& inputs) const override { return 4 * inputs[0].numel() * inputs[1].size(2); }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor y = new_heads_like(inputs[0]);
    for_each_head(inputs, [&](PaddedHead& head) { head.forward(y); });
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor dy = with_dense_rows(gradient);
    const Tensors gradients{new_heads_like(saved[0]), new_heads_like(saved[1]), new_heads_like(saved[2]),
                            wants_gradient(3) ? saved[3].new_zeros(saved[3].sizes()) : at::Tensor()};
    for_each_head(saved, [&](PaddedHead& head) { head.backward(dy, gradients); });
    if (wants_gradient(3)) gradients[3].div_(attention_.scale);
    return gradients;
  }

 private:
  template <class Body>
  void for_each_head(const Tensors& inputs, const Body& body) const {
    const int64_t heads = inputs[0].size(1);
    const int64_t run = inputs[0].size(0) >= int64_t{8} * at::get_num_threads() ? heads : 1;
    const Arithmetic arithmetic = arithmetic_for(inputs[1].size(2), inputs[1].size(3));
    std::vector<std::optional<PaddedHead>> workers(static_cast<size_t>(at::get_num_threads()));
    parallel_dynamic(inputs[0].device(), std::ssize(workers), inputs[0].size(0) * heads / run,
                     [&](int64_t thread, int64_t piece) {
                       std::optional<PaddedHead>& worker = workers[static_cast<size_t>(thread)];
                       PaddedHead& head = worker ? *worker : worker.emplace(inputs, attention_, masks_, arithmetic);
                       for (int64_t number = piece * run; number < (piece + 1) * run; ++number) {
                         head.select(number / heads, number % heads);
                         body(head);
                       }
                     });
  }

  PaddedAttention attention_;  // Only the settings; the tensors are not kept.
  RowMasks masks_;
};

}  // namespace

at::Tensor dot_product_attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                                 const PaddedAttention& attention) {
  return apply(c10::make_intrusive<PaddedAttentionOp>(attention),
               {with_dense_rows(q), with_dense_rows(k), with_dense_rows(v), with_dense_rows(attention.bias)});
}

}  // namespace stoker::kernels::cpu
