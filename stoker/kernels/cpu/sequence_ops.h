#pragma once

#include "stoker/kernels/decoder_ops.h"
#include "stoker/kernels/padded_ops.h"

/// The tuned CPU kernels for the operations in `kernels/sequence_ops.h`, `padded_ops.h` and `decoder_ops.h`, which have
/// checked their arguments.
namespace stoker::kernels::cpu {

at::Tensor dropout(const at::Tensor& x, const Dropout& dropout);
at::Tensor embedding(const at::Tensor& table, const at::Tensor& rows);
at::Tensor layer_norm(const at::Tensor& x, const NormEpilogue& epilogue, double epsilon, const Dropout& dropout);
at::Tensor self_attention(const at::Tensor& qkv, const at::Tensor& relative, const Attention& attention);
at::Tensor cross_attention(const at::Tensor& queries, const at::Tensor& keys_and_values, const SequenceLayout& keys,
                           const Attention& attention);
TokenLosses projected_cross_entropy(const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                    double smoothing, const Division& classes);

at::Tensor dot_product_attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                                 const PaddedAttention& attention);
LstmState lstm(const LstmState& input, const Tensors& parameters);

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& gain, double epsilon);
at::Tensor rotate(const at::Tensor& x, const at::Tensor& angles, int64_t heads);
at::Tensor swiglu(const at::Tensor& gates_and_values);
at::Tensor cached_attention(const at::Tensor& queries, const CachedKeys& cached, const Attention& attention);

/// The dropout mask of each row of a matrix.
class RowMasks {
 public:
  explicit RowMasks(const Dropout& dropout) : rate_(dropout.rate) {
    if (rate_ == 0) return;
    const at::Tensor keys = dropout.keys.contiguous();
    keys_.assign(keys.data_ptr<int64_t>(), keys.data_ptr<int64_t>() + keys.numel());
  }

  bool is_on() const { return rate_ > 0; }
  RowMask operator[](int64_t row) const {
    return RowMask::at_rate(rate_, is_on() ? keys_[static_cast<size_t>(row)] : 0);
  }

 private:
  double rate_;
  std::vector<uint32_t> keys_;
};

}  // namespace stoker::kernels::cpu
