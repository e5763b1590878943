#pragma once

#include <memory>
#include <optional>
#include <string>

#include "stoker/config/options.h"
#include "stoker/formats/tensor_reader.h"
#include "stoker/models/model.h"

/// Low-rank adaptation (LoRA), by Hu et al. (2021), for any model that is built from `nn::Linear`.
namespace stoker {

/// A recipe's `lora` section.
struct LoraOptions {
  int64_t rank = 16;
  std::optional<double> alpha;
  double dropout = 0;
  Patterns targets;

  void describe(Fields& fields);
  /// Returns the factor on an adapter's output.
  double scale() const { return alpha ? *alpha / static_cast<double>(rank) : 2; }
};

/// Gives the targeted linear layers adapters, and freezes every other parameter except those of the model's heads and
/// those that `trained_whole` selects. An `OptionError` from it is for a key of `LoraOptions`.
void add_adapters(Model& model, const LoraOptions& options, const Patterns& trained_whole);

/// Marks the model's frozen parameters as its base, and has its matrices stored in `format`. If that is int8, its
/// embedding tables are stored in bf16.
void store_as_base(Model& model, nn::StorageFormat format);

/// Whether a tensor of this name is one of an adapter's two matrices.
bool is_adapter_matrix(const std::string& name);

/// What is needed to apply trained adapters to the weights that they were trained on.
struct AdapterSettings {
  double scale = 1;
  nn::StorageFormat base_format = nn::StorageFormat::kFull;  ///< How the base was rounded during training.
  Patterns ignored;                                          ///< The tensors of the base that training left out.
};

/// A file with adapters and with any tensors that were trained whole, under Stoker's or PEFT's names.
struct SavedAdapter {
  std::shared_ptr<const TensorReader> file;
  AdapterSettings settings;
};

/// Changes `tensors`, which are the base under the names of `model`, into the trained model with its adapters merged.
void merge_adapter(const Model& model, const SavedAdapter& adapter, TensorSources& tensors);

}  // namespace stoker
