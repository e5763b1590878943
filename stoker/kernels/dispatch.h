#pragma once

#include "stoker/kernels/decoder_ops.h"
#include "stoker/kernels/padded_ops.h"
#include "stoker/kernels/sequence_ops.h"
#include "stoker/kernels/updates.h"

namespace stoker::kernels {

/// One implementation of the kernels. The functions in `ops.h`, `sequence_ops.h`, `padded_ops.h`, `decoder_ops.h`,
/// `updates.h` and `matrices.h` document each entry, and have checked its arguments, cast its input and dealt with
/// hooks before they call it.
///
/// `aten::kernels()` is the reference, and works on any device and type. An implementation for a device starts from a
/// copy of that table and replaces the entries that it tunes, as `cpu::kernels()` does.
struct KernelTable {
  using Tensor = at::Tensor;

  Tensor (*activate)(const Tensor& x, Activation activation);
  Tensor (*conv2d)(const Tensor& x, const Weight& weight, const Tensor& bias, Window window, int64_t groups);
  Tensor (*conv2d_relu_pool)(const Tensor& x, const Weight& weight, const Tensor& bias, Window window);
  Tensor (*linear)(const Tensor& x, const std::vector<Affine>& layers, Activation activation);
  Tensor (*adapted_linear)(const Tensor& x, const std::vector<Affine>& layers);
  Tensor (*max_pool2d)(const Tensor& x, Window window);
  Tensor (*global_average_pool)(const Tensor& x);
  Tensor (*scale_channels)(const Tensor& x, const Tensor& scales);
  Tensor (*batch_norm)(const Tensor& x, const RunningStatistics& running, bool from_batch,
                       const NormEpilogue& epilogue);
  Tensor (*sync_batch_norm)(const Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                            const NormEpilogue& epilogue);
  Tensor (*group_norm)(const Tensor& x, int64_t groups, const NormEpilogue& epilogue);
  Classification (*cross_entropy)(const Tensor& logits, const Tensor& labels, double smoothing);

  Tensor (*dropout)(const Tensor& x, const Dropout& dropout);
  Tensor (*embedding)(const Tensor& table, const Tensor& rows);
  Tensor (*layer_norm)(const Tensor& x, const NormEpilogue& epilogue, double epsilon, const Dropout& dropout);
  Tensor (*self_attention)(const Tensor& qkv, const Tensor& relative, const Attention& attention);
  Tensor (*cross_attention)(const Tensor& queries, const Tensor& keys_and_values, const SequenceLayout& keys,
                            const Attention& attention);
  TokenLosses (*projected_cross_entropy)(const Tensor& x, const Affine& projection, const Tensor& labels,
                                         double smoothing, const Division& classes);

  Tensor (*dot_product_attention)(const Tensor& q, const Tensor& k, const Tensor& v, const PaddedAttention& attention);
  LstmState (*lstm)(const LstmState& input, const Tensors& parameters);

  Tensor (*rms_norm)(const Tensor& x, const Tensor& gain, double epsilon);
  Tensor (*rotate)(const Tensor& x, const Tensor& angles, int64_t heads);
  Tensor (*swiglu)(const Tensor& gates_and_values);
  Tensor (*cached_attention)(const Tensor& queries, const CachedKeys& cached, const Attention& attention);

  void (*sgd_update)(const Tensors& values, const Tensors& gradients, const Tensors& velocity, const SgdRule& rule);
  void (*adam_update)(const AdamTensors& tensors, const AdamRule& rule);
  void (*adam_direction)(const AdamTensors& tensors, const AdamRule& rule, const Tensors& directions);
  Tensor (*sums_of_squares)(const Tensors& tensors);

  Tensor (*matmul)(const Tensor& a, const Tensor& b);
  Tensor (*orthogonalize)(const Tensor& wide_matrix);
  void (*add_gram_blocks)(const Tensor& blocks, const Tensor& rows);
  void (*multiply_by_blocks)(const Tensor& left, const Tensor& matrix, const Tensor& right);
};

/// Returns the implementation for inputs of this device and type, under the current policy.
const KernelTable& kernels_for(const at::TensorOptions& options);

/// Returns the implementation for this input. An input without elements gets the reference.
const KernelTable& kernels_for(const at::Tensor& input);

namespace aten {
/// Returns the reference implementation, which in float64 is what the tests compare the others with.
const KernelTable& kernels();
}  // namespace aten

namespace cpu {
/// Returns the implementation that is tuned for float32 and bfloat16 on a CPU.
const KernelTable& kernels();
}  // namespace cpu

namespace gpu {
/// Returns the implementation that is tuned for a GPU. It is made of LibTorch's fused operators, and never makes the
/// host wait for the device.
const KernelTable& kernels();
}  // namespace gpu

}  // namespace stoker::kernels
