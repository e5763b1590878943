// Chooses a tuned CPU kernel for each operation and shape. What has none falls back to the reference.
#include "stoker/kernels/cpu/matrices.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/updates.h"
#include "stoker/kernels/dispatch.h"

namespace stoker::kernels::cpu {
namespace {

at::Tensor choose_conv2d(const at::Tensor& x, const Weight& weight, const at::Tensor& bias, Window window,
                         int64_t groups) {
  const at::Tensor& w = weight.tensor();
  if (has_narrow_groups(x, w)) return depthwise_conv2d(x, w, bias, window);
  if (groups > 1 || window.dilation > 1) return onednn_conv2d(x, weight, bias, window, groups);
  if (is_narrow(x, w, window)) return narrow_conv2d(x, w, bias, window, /*pool=*/false);
  if (Scoped<Policy>::current().winograd && suits_winograd(x, w, window)) return winograd_conv2d(x, w, bias, window);
  const bool as_patches = suits_patches(x, window);
  // A window of one pixel has no taps on padding to skip, and its patches make a single product.
  const bool is_one_product = as_patches && window.size == 1;
  if (!is_one_product && has_tiny_maps(x, w, window)) return tiny_map_conv2d(x, w, bias, window);
  return as_patches ? patch_conv2d(x, w, bias, window) : onednn_conv2d(x, weight, bias, window);
}

at::Tensor choose_conv2d_relu_pool(const at::Tensor& x, const Weight& weight, const at::Tensor& bias, Window window) {
  const bool can_fuse = window.positions(std::min(x.size(2), x.size(3))) >= 2 && window.dilation == 1 &&
                        is_narrow(x, weight.tensor(), window);
  return can_fuse ? narrow_conv2d(x, weight.tensor(), bias, window, /*pool=*/true)
                  : aten::kernels().conv2d_relu_pool(x, weight, bias, window);
}

at::Tensor choose_max_pool2d(const at::Tensor& x, Window window) {
  return window.dilation == 1 && can_max_pool(window) ? cpu::max_pool2d(x, window)
                                                      : aten::kernels().max_pool2d(x, window);
}

/// `linear` would copy the weights, to join or to widen them. That is worthwhile only for weights that are trained.
at::Tensor choose_linear(const at::Tensor& x, const std::vector<Affine>& layers, Activation activation) {
  const bool reads_in_place =
      Scoped<Policy>::current().generates || layers.front().weight.storage() != StorageFormat::kFull;
  return reads_in_place && suits_frozen_linear(x, layers) ? activate(frozen_linear(x, layers), activation)
                                                          : cpu::linear(x, layers, activation);
}

KernelTable make_table() {
  KernelTable table = aten::kernels();
  table.activate = apply_activation;
  table.conv2d = choose_conv2d;
  table.conv2d_relu_pool = choose_conv2d_relu_pool;
  table.max_pool2d = choose_max_pool2d;
  table.linear = choose_linear;
  table.adapted_linear = [](const at::Tensor& x, const std::vector<Affine>& layers) {
    return (suits_frozen_linear(x, layers) ? frozen_linear : aten::kernels().adapted_linear)(x, layers);
  };
  table.global_average_pool = global_average_pool;
  table.scale_channels = scale_channels;
  table.batch_norm = batch_norm;
  table.sync_batch_norm = sync_batch_norm;
  table.group_norm = group_norm;
  table.cross_entropy = cross_entropy;
  table.dropout = dropout;
  table.embedding = embedding;
  table.layer_norm = layer_norm;
  table.self_attention = self_attention;
  table.cross_attention = cross_attention;
  table.projected_cross_entropy = projected_cross_entropy;
  table.dot_product_attention = dot_product_attention;
  table.lstm = lstm;
  table.rms_norm = rms_norm;
  table.rotate = rotate;
  table.swiglu = swiglu;
  table.cached_attention = cached_attention;
  table.sgd_update = sgd_update;
  table.adam_update = adam_update;
  table.adam_direction = adam_direction;
  table.sums_of_squares = sums_of_squares;
  table.matmul = [](const at::Tensor& a, const at::Tensor& b) {
    at::Tensor result = a.new_empty({a.size(0), b.size(1)});
    multiply(result, a, b);
    return result;
  };
  table.add_gram_blocks = [](const at::Tensor& blocks, const at::Tensor& rows) {
    cpu::add_gram_blocks(blocks, rows.stride(1) == 1 || rows.stride(2) == 1 ? rows : rows.contiguous());
  };
  table.multiply_by_blocks = [](const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right) {
    (matrix.is_contiguous() ? cpu::multiply_by_blocks : aten::kernels().multiply_by_blocks)(left, matrix, right);
  };
  return table;
}

}  // namespace

const KernelTable& kernels() {
  static const KernelTable kTable = make_table();
  return kTable;
}

}  // namespace stoker::kernels::cpu
