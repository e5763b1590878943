#pragma once

#include <string>
#include <vector>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/config/registry.h"

namespace stoker {

/// Writes a checkpoint's weights into `folder`, with the files that Python needs to load them, and returns the files'
/// names. It needs no data, and replaces only the unchanged files of an earlier export.
std::vector<std::string> export_model(const Checkpoint& checkpoint, const fs::path& folder, const Registry& registry);

}  // namespace stoker
