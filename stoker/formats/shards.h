#pragma once

#include <memory>
#include <set>
#include <string>

#include "stoker/formats/tensor_reader.h"

/// Whether the path names the index of a model that transformers saved in several files, such as
/// `model.safetensors.index.json`.
namespace stoker {

inline bool is_shard_index(const fs::path& path) { return path.string().ends_with(".index.json"); }

/// Returns the names of the files that the index refers to, which are in the same folder.
std::set<std::string> shard_names(const fs::path& index);

/// Reads all the shards as if they were one file.
std::unique_ptr<TensorReader> open_shards(const fs::path& index);

}  // namespace stoker
