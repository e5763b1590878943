#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/models/checkpoint_adapter.h"

namespace stoker {

inline constexpr auto kGgufFile = "model.gguf";

/// The files of one export.
struct ExportContents {
  std::string weights_name;
  std::function<void(const fs::path&)> write_weights;  ///< Writes the file of weights to this path, and syncs it.
  ExportFiles others;
};

/// Puts an export into `folder`, and returns its files' names. It replaces or removes only the unchanged files of an
/// earlier export. A GGUF file and an export in another format leave each other alone.
std::vector<std::string> write_export(const ExportContents& contents, const fs::path& folder);

}  // namespace stoker
