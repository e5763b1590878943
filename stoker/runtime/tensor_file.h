#pragma once

#include <map>

#include "stoker/formats/checksum.h"
#include "stoker/formats/safetensors.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Writes a safetensors file, one tensor at a time, syncs it and returns its checksum.
/// The tensors may have any strides and be on any device.
Crc32c save_tensors(const fs::path& path, const NamedTensors& tensors);

at::Tensor load_tensor(const SafetensorsReader& file, const TensorEntry& entry);

/// Copies a file's tensors into `targets`, converting their type if need be. Unless the names and shapes
/// agree exactly, it changes nothing and throws an `InputError` that lists the differences.
void load_tensors(const SafetensorsReader& file, const NamedTensors& targets);

/// Some of a file's tensors, under the names that they are to have.
using TensorSources = std::map<std::string, const TensorEntry*>;
void load_tensors(const SafetensorsReader& file, const TensorSources& sources, const NamedTensors& targets);

}  // namespace stoker
