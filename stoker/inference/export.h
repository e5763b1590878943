#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/config/registry.h"

namespace stoker {

enum class ExportFormat : uint8_t { kTransformers, kPeft, kGguf, kOnnx };
inline std::vector<std::string> names_of(ExportFormat /*unused*/) { return {"transformers", "peft", "gguf", "onnx"}; }

enum class ExportType : uint8_t { kF32, kF16, kBf16, kQ8 };
inline std::vector<std::string> names_of(ExportType /*unused*/) { return {"f32", "f16", "bf16", "q8_0"}; }

struct ExportOptions {
  /// `kTransformers` is a whole model with any adapters merged, `kPeft` is only the adapters, and `kGguf` is for
  /// llama.cpp.
  ExportFormat format = ExportFormat::kTransformers;
  std::optional<ExportType> type;  ///< By default, the weights keep their precision.
};

/// Writes a checkpoint's weights into `folder`, with the files that other programs need to load them, and returns the
/// files' names. It needs no data, and replaces only the unchanged files of an earlier export.
std::vector<std::string> export_model(const Checkpoint& checkpoint, const fs::path& folder, const Registry& registry,
                                      const ExportOptions& options = {});

}  // namespace stoker
