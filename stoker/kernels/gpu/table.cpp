// Chooses the GPU's kernels. Convolutions, pools and embeddings keep the reference, which is one library call each.
#include "stoker/kernels/gpu/ops.h"

namespace stoker::kernels::gpu {
namespace {

/// A chunk of the vocabulary loss has this many logits, which take 128 MB in float32.
constexpr int64_t kLogitsInAChunk = int64_t{1} << 25;

KernelTable make_table() {
  KernelTable table = aten::kernels();
  add_linear_kernel(table);
  add_norm_kernels(table);
  add_attention_kernels(table);
  add_optimizer_kernels(table);
  table.dropout = [](const at::Tensor& x, const Dropout& dropout) {
    return drop(x, dropout.rate, upload(dropout.keys, x.device()).unsqueeze(1),
                at::arange(x.size(1), x.options().dtype(at::kLong)));
  };
  table.projected_cross_entropy = [](const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                     double smoothing, const Division& classes) {
    return chunked_cross_entropy(x, projection, labels, smoothing, classes, kLogitsInAChunk);
  };
  return table;
}

}  // namespace

const KernelTable& kernels() {
  static const KernelTable kTable = make_table();
  return kTable;
}

}  // namespace stoker::kernels::gpu
