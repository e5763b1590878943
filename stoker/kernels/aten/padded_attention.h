#pragma once

#include "stoker/kernels/sequence_ops.h"
#include "stoker/runtime/tensors.h"

/// Attention as plain matrix products, on N sequences that are padded to one length L. Each head has `size` features.
namespace stoker::kernels::aten {

/// Applies to each row of `x` [R, C] the mask that `RowMask` defines. `keys` is int64 [R] on the device of `x`, and
/// only the low 32 bits of a key count.
using DropFunction = at::Tensor (*)(const at::Tensor& x, double rate, const at::Tensor& keys);

/// Returns each of the `parts` blocks of columns of the packed `x` [T, parts × H] as [N, heads, L, size].
Tensors pad_heads(const at::Tensor& x, const SequenceLayout& layout, int64_t parts, int64_t heads);

/// Returns the queries, keys and values in the packed `qkv`, each as [N, heads, L, size]. A key or value head that
/// serves several query heads is repeated.
Tensors pad_qkv(const at::Tensor& qkv, const Attention& attention);

/// Turns `y` [N, heads, L, size] into packed rows [T, H].
at::Tensor pack_heads(const at::Tensor& y, const SequenceLayout& layout);

/// Returns a mask that broadcasts to [N, heads, queries, keys], and says which keys each query may attend to.
at::Tensor visible_keys(const Attention& attention, const SequenceLayout& keys, at::Device device);

/// Attends with padded queries, keys and values, and returns the shape of the queries. `self_attention` describes
/// `relative`.
at::Tensor attend_padded(const Tensors& qkv, const at::Tensor& relative, const Attention& attention,
                         const SequenceLayout& keys, DropFunction drop);

}  // namespace stoker::kernels::aten
