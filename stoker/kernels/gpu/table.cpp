// Chooses the GPU's kernels. Convolutions, pools and embeddings keep the reference, which is one library call each.
#include "stoker/kernels/gpu/ops.h"

namespace stoker::kernels::gpu {
namespace {

/// The logits of one chunk of the vocabulary loss take about this much memory.
constexpr int64_t kChunkBytes = int64_t{1} << 28;

KernelTable make_table() {
  KernelTable table = aten::kernels();
  add_linear_kernel(table);
  add_elementwise_kernels(table);
  add_row_norm_kernels(table);
  add_image_norm_kernels(table);
  add_attention_kernels(table);
  add_optimizer_kernels(table);
  table.projected_cross_entropy = [](const at::Tensor& x, const Affine& projection, const at::Tensor& labels,
                                     double smoothing, const Division& classes) {
    return chunked_cross_entropy(x, projection, labels, smoothing, classes, kChunkBytes / x.element_size());
  };
  return table;
}

}  // namespace

const KernelTable& kernels() {
  static const KernelTable kTable = make_table();
  return kTable;
}

}  // namespace stoker::kernels::gpu
