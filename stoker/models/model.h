#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/base/patterns.h"
#include "stoker/kernels/split.h"
#include "stoker/models/decoding.h"
#include "stoker/nn/layer.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// A network as an ordered list of blocks, each taking what the one before it gave. Blocks are where an engine
/// may cut a model. Any LibTorch module with a callable for its forward pass is a model of one block.
class Model {
 public:
  static constexpr std::string_view kKind = "model";
  struct Context {
    const Json& schema;  ///< See `DataSource::schema`.
    Group tensor;        ///< The ranks to divide layers among; see `nn/split_layers.h`.
  };

  struct Block {
    std::string prefix;  ///< Goes before the names of the module's tensors; may be empty.
    std::shared_ptr<torch::nn::Module> module;
    std::function<Tensors(const Tensors&)> forward;
    Tensors borrowed;  ///< Parameters of other blocks that `forward` uses, such as a tied table.

    /// Its own parameters, and those.
    Tensors uses() const;
    NamedTensors buffers() const;
  };

  /// How weights that were trained elsewhere map onto this model.
  struct ImportRules {
    /// From a name in a file to ours, or to nothing for a tensor that means nothing here.
    std::function<std::string(std::string)> rename = [](std::string name) { return name; };
    /// Modules that serve one task. Those that the file has and we do not are dropped, and ours may start afresh.
    std::vector<std::string> heads;
    /// The one of `heads` whose tensors have a row for each class. By default, the last.
    std::string class_head;
    /// The parameter that has a row for each token of the vocabulary, if there is one.
    std::string token_table;
  };

  ImportRules import_rules;

  /// Set by a model whose outputs have a projection onto only this rank's part of a vocabulary.
  kernels::Division vocabulary;

  /// Set by a model that writes sentences. It takes the packed sources; see `kernels/sequence_ops.h`.
  std::function<std::unique_ptr<Decoding>(const at::Tensor& ids, const at::Tensor& offsets)> start_decoding;

  void add(Block block) { blocks_.push_back(std::move(block)); }

  /// Adds a module whose `forward` maps one tensor to another.
  template <class Module>
  void add(std::string prefix, const std::shared_ptr<Module>& module) {
    add({std::move(prefix), module,
         [module](const Tensors& inputs) { return Tensors{module->forward(inputs.at(0))}; }});
  }

  const std::vector<Block>& blocks() const { return blocks_; }
  Tensors forward(Tensors inputs) const;
  void set_training(bool training) const;

  /// Keeps the selected parameters as they are, and the statistics of the batch norms that it selects whole. Call it
  /// before making an engine. An `OptionError` is for the key `freeze`.
  void freeze(const Patterns& patterns);
  bool is_frozen_statistic(const at::Tensor& buffer) const;
  /// Gives the tensors that the feed has its values, and memory if they have none yet. An engine keeps those values,
  /// whether it is made before or after this call.
  void assign(const TensorFeed& feed) const;

  std::vector<nn::Parameter> parameters() const;
  NamedTensors buffers() const;
  /// Parameters and buffers, as in a PyTorch state dict.
  NamedTensors state() const;
  /// The same names, with tensors that have nothing but the shapes of the whole.
  NamedTensors outline() const;

 private:
  std::vector<Block> blocks_;
  std::vector<std::shared_ptr<torch::nn::Module>> frozen_norms_;
};

}  // namespace stoker
