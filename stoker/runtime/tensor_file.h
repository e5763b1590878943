#pragma once

#include <functional>
#include <map>

#include "stoker/formats/checksum.h"
#include "stoker/formats/safetensors.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Named tensors that need not all exist at once.
struct TensorStream {
  using Sink = std::function<void(const at::Tensor&)>;

  /// Their types and shapes. Wider elements come first, which keeps every tensor in a file aligned.
  NamedTensors outline;
  /// Passes each on, in that order. They may have any strides and be on any device.
  std::function<void(const Sink&)> pour;

  static TensorStream of(NamedTensors tensors);
  /// Pours them, and keeps them.
  TensorStream buffered() const;
};

/// Writes a safetensors file, syncs it and returns its checksum.
Crc32c write_tensors(const fs::path& path, const TensorStream& tensors);

at::Tensor load_tensor(const TensorReader& file, const TensorEntry& entry);

/// Some of a file's tensors, under the names that they are to have.
using TensorSources = std::map<std::string, const TensorEntry*>;

/// All of the file's tensors, or `sources`; the file must outlive the feed. Unless their names and shapes are exactly
/// those of `targets`, this throws an `InputError` that lists the differences.
TensorFeed feed_for(const NamedTensors& targets, const TensorReader& file);
TensorFeed feed_for(const NamedTensors& targets, const TensorReader& file, const TensorSources& sources,
                    std::string_view remedy);

}  // namespace stoker
