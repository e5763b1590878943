#pragma once

#include <optional>
#include <string>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/formats/location.h"
#include "stoker/models/lora.h"

namespace stoker {

/// What a LoRA checkpoint's `state.json`, or PEFT's `adapter_config.json`, says about the adapters next to it.
struct AdapterRecord {
  static constexpr auto kPeftConfigFile = "adapter_config.json";
  static constexpr auto kPeftWeightsFile = "adapter_model.safetensors";

  AdapterSettings settings;
  /// The weights that the adapters were trained on. A run without `init.from` has none, and saves all of its weights.
  std::optional<Location> base;
  std::string base_checksum;  ///< It is empty for PEFT's files, which have none.

  /// Returns a checkpoint's record, or nothing if it was not trained with LoRA.
  static std::optional<AdapterRecord> in(const Checkpoint& checkpoint);
  /// Reads PEFT's configuration, and refuses each setting that makes it more than plain or rank-stabilised LoRA.
  static AdapterRecord in_peft_config(const fs::path& file);
  /// Returns the value of `adapter` in `state.json`.
  Json json() const;
};

}  // namespace stoker
