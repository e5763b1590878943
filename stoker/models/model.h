#pragma once

#include <torch/nn/module.h>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/config/patterns.h"
#include "stoker/nn/forward_context.h"
#include "stoker/nn/layer.h"
#include "stoker/runtime/tensor_source.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

class OnnxBuilder;

/// The forward pass of one block. It maps the previous block's activations to this block's, and may take the
/// `nn::ForwardContext` as a second argument.
class BlockFunction {
 public:
  BlockFunction() = default;

  template <std::invocable<const Tensors&, const nn::ForwardContext&> Function>
    requires(!std::same_as<Function, BlockFunction>)
  BlockFunction(Function function)  // NOLINT(google-explicit-constructor): a block is written with a plain lambda.
      : function_(std::move(function)) {}

  template <std::invocable<const Tensors&> Function>
  BlockFunction(Function function)  // NOLINT(google-explicit-constructor): the same.
      : function_([own = std::move(function)](const Tensors& inputs, const nn::ForwardContext& /*context*/) mutable {
          return own(inputs);
        }) {}

  Tensors operator()(const Tensors& inputs, const nn::ForwardContext& context) const {
    return function_(inputs, context);
  }

 private:
  std::function<Tensors(const Tensors&, const nn::ForwardContext&)> function_;
};

/// Runs some consecutive blocks of a model without gradients, wherever their weights are, and returns the last one's
/// outputs on every rank. Generation takes one of these, so that it works on a model that is split over ranks.
using BlockRunner = std::function<Tensors(Range blocks, Tensors activations, const nn::ForwardContext& context)>;

/// How `init.from` maps weights that were trained elsewhere onto a model.
struct ImportRules {
  /// Maps a tensor's name in a file to the model's name for it, or to "" if the tensor is to be ignored.
  std::function<std::string(std::string)> rename = [](std::string name) { return name; };
  /// Changes the renamed tensors where renaming is not enough, for example to split or resize one. `trained_on` is the
  /// [height, width] of the images that the weights were trained on, or empty.
  std::function<void(TensorSources& tensors, const std::vector<int64_t>& trained_on)> convert;
  /// The modules that serve one task. A head that only the file has is dropped, and one that only the model has, or
  /// that has another size, starts with new weights.
  std::vector<std::string> heads;
  /// The head whose tensors have a row for each class. By default it is the last of `heads`.
  std::string class_head;
  /// The parameter that has a row for each token of the vocabulary, if there is one.
  std::string token_table;
  /// Maps a name to the one that PEFT uses, for the models whose modules transformers renames when it loads them.
  /// `rename` has to map it back.
  std::function<std::string(std::string)> name_in_peft = [](std::string name) { return name; };
};

/// A network as an ordered list of blocks, each of which takes the activations of the one before it. The engine cuts a
/// model between blocks, for pipeline stages, ZeRO 3 and recomputation. Any LibTorch module can be a model of one
/// block.
///
/// The last block is the head. A classifier's head returns logits [N, classes], so that any task can score them. A head
/// that projects onto a vocabulary takes its labels from the context and returns loss sums; see `nn::lm_head`.
class Model {
 public:
  static constexpr std::string_view kKind = "model";

  /// What a model's `build` function gets.
  struct Context {
    const Json& schema;  ///< Describes the data; see `DataSource::schema`.
    Group tensor;        ///< The ranks to divide layers among; see `nn::Linear`.
  };

  struct AttentionHeads {
    int64_t queries;
    int64_t keys = queries;  ///< There are fewer of these under grouped-query attention.
  };

  struct Block {
    std::string prefix;  ///< Goes before the names of the module's tensors. It may be empty.
    std::shared_ptr<torch::nn::Module> module;
    BlockFunction forward;
    Tensors borrowed;  ///< The parameters of other blocks that `forward` uses, such as a tied embedding table.

    /// Returns the block's own parameters and the borrowed ones.
    Tensors uses() const;
    /// Returns the block's buffers under their full names.
    NamedTensors buffers() const;
  };

  /// Splits the task's inputs into the first block's activations, which it returns, and what all blocks may read, such
  /// as the sequence layout and the labels, which it puts into `context`. Every pipeline stage calls it for each of its
  /// micro-batches.
  std::function<Tensors(const Tensors& inputs, nn::ForwardContext& context)> prepare =
      [](const Tensors& inputs, nn::ForwardContext& /*context*/) { return inputs; };

  ImportRules import_rules;
  /// The module that produces the model's output, which Muon leaves to AdamW. If a model does not name one, or it is
  /// frozen, the last trainable parameter takes its place, or the one before that if the last is a bias.
  std::string output_layer;
  /// Set by a model that can be exported to ONNX: a function that adds its inputs, layers and outputs to a graph.
  std::function<void(OnnxBuilder&)> build_onnx;
  /// Set by a model that can generate text: the first block that runs for each new token. See `CachedDecoder`.
  std::optional<int64_t> first_decoder_block;
  /// Set by a language model: the most tokens that a text may have.
  std::optional<int64_t> max_positions;
  /// Set by a transformer whose blocks follow `nn::TokenSplit`, so that sequence and tensor ranks can divide its
  /// tokens.
  std::optional<AttentionHeads> heads;
  /// Whether a language model or its adapters have dropout, so that equal tokens differ in training.
  bool has_dropout = false;

  /// Appends a block.
  void add(Block block) { blocks_.push_back(std::move(block)); }

  /// Appends a module whose `forward` maps one tensor to another, and may take the context as a second argument.
  template <class Module>
  void add(std::string prefix, const std::shared_ptr<Module>& module) {
    add({std::move(prefix), module,
         [module](const Tensors& inputs, [[maybe_unused]] const nn::ForwardContext& context) {
           if constexpr (std::derived_from<Module, nn::Layer> && requires { module->forward(inputs.at(0), context); }) {
             return Tensors{module->forward(inputs.at(0), context)};
           } else {
             return Tensors{module->forward(inputs.at(0))};
           }
         }});
  }

  const std::vector<Block>& blocks() const { return blocks_; }
  /// Returns the indices of all blocks.
  Range all_blocks() const { return {0, std::ssize(blocks_)}; }
  const Block& block(int64_t index) const { return blocks_.at(static_cast<size_t>(index)); }

  /// Runs the whole model in this process on a task's inputs.
  Tensors forward(const Tensors& inputs) const;
  /// Returns a runner for a model whose weights are all in this process. The model must outlive it.
  BlockRunner local_runner() const;

  /// Switches all blocks between training and evaluation mode. Frozen batch norms stay in evaluation mode.
  void set_training(bool training) const;

  /// Excludes the selected parameters from training. A batch norm that is selected whole also keeps its running
  /// statistics. Call this before making an engine. An `OptionError` from it is for the key `freeze`.
  void freeze(const Patterns& patterns);

  /// Records that a frozen parameter keeps the values that it has in `init.from`; see `nn::Parameter::is_base`.
  void mark_as_base(const at::Tensor& parameter) { base_.insert(parameter.unsafeGetTensorImpl()); }

  /// Copies the tensors of `state` into the model, and gives them memory if they have none yet. An engine keeps those
  /// values, whether it is made before or after this call.
  void assign(const LazyStateDict& state) const;

  std::vector<nn::Parameter> parameters() const;
  NamedTensors buffers() const;
  /// Returns the running statistics of the batch norms in one block, except those of frozen ones.
  Tensors running_statistics(int64_t block) const;
  /// Returns the parameters and the buffers, as in a PyTorch state dict.
  NamedTensors state() const;
  /// Returns the names of `state`, with placeholders that have the shapes of the whole, unsplit tensors.
  NamedTensors metadata() const;

 private:
  std::vector<Block> blocks_;
  std::vector<std::shared_ptr<torch::nn::Module>> frozen_norms_;
  std::set<const void*> base_;
};

}  // namespace stoker
