#pragma once

#include <functional>
#include <map>

#include "stoker/formats/checksum.h"
#include "stoker/formats/safetensors.h"
#include "stoker/runtime/tensor_source.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Named tensors that are produced one at a time, so that they need not all be in memory at once.
struct TensorStream {
  using Sink = std::function<void(const at::Tensor&)>;

  /// The tensors' names, types and shapes. Wider types come first, which keeps every tensor in a file aligned.
  NamedTensors metadata;
  /// Calls the sink with each tensor, in the order of `metadata`. The tensors may have any strides and be on any
  /// device.
  std::function<void(const Sink&)> for_each;

  /// Returns a stream of tensors that are in memory.
  static TensorStream of(NamedTensors tensors);
  /// Reads this stream to its end, and returns one that keeps all of its tensors in memory.
  TensorStream buffered() const;
};

/// Writes a safetensors file, syncs it and returns its checksum.
Crc32c write_tensors(const fs::path& path, const TensorStream& tensors);

/// Reads one tensor of a file into CPU memory, in the type that it has there.
at::Tensor load_tensor(const TensorReader& file, const TensorEntry& entry);

/// Returns all tensors of a file by name. The file must outlive the result.
TensorSources sources_in(const TensorReader& file);

/// Returns the tensors of a file as a state dict. Unless their names and shapes are exactly those of `targets`, it
/// throws an `InputError` that lists the differences. The file must outlive the result.
LazyStateDict state_dict_for(const NamedTensors& targets, const TensorReader& file);
/// Does the same for `sources` that were derived from the file. The error message suggests `remedy`.
LazyStateDict state_dict_for(const NamedTensors& targets, const TensorReader& file, const TensorSources& sources,
                             std::string_view remedy);

}  // namespace stoker
