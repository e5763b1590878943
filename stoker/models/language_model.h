#pragma once

#include "stoker/data/text/language_schema.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"
#include "stoker/nn/transformer/block.h"
#include "stoker/nn/transformer/rotary.h"

/// What the families of decoder-only language models have in common.
namespace stoker::language_model {

/// The sizes that a model must have for its data.
struct Limits {
  std::optional<int64_t> vocab_size;
  int64_t max_positions;

  /// Returns the number of rows of the embedding table. It throws an `OptionError` if the data does not fit.
  int64_t check(const LanguageSchema& text) const;
};

/// The rotary position embedding of a model.
struct Rotary {
  nn::RotaryOptions options;
  int64_t head_size;
};

/// Returns a model without blocks, whose `prepare` takes `PackedSequences` and gives the first block their ids [T].
std::unique_ptr<Model> make(int64_t max_positions, const std::optional<Rotary>& rotary);

using Forward = std::function<Tensors(const at::Tensor& x, const nn::ForwardContext& context)>;

/// Appends a block that applies `forward` to its activation. If the task compares the model with its reference, a
/// second activation follows the first, and goes through `forward` without the adapters and without a gradient.
void add_block(Model& model, std::string prefix, std::shared_ptr<torch::nn::Module> module, Forward forward,
               Tensors borrowed = {});

/// Appends a transformer layer as two blocks, attention and the MLP, so that a pipeline's stages can be more even.
void add_layer(Model& model, const std::string& prefix, const nn::TransformerBlockOptions& options);

/// Returns the files of an export for transformers: the tokenizer's, and `config` with the special tokens' ids.
ExportFiles export_files(Json config, const Json& recipe, const Json& schema);

}  // namespace stoker::language_model
