#pragma once

#include "stoker/graph/cuts.h"
#include "stoker/models/model.h"

namespace stoker::exported {

class Container;

/// The modules that hold an exported model's tensors under their own names, in a tree for each block. A weight that is
/// used only as a linear layer's becomes an `nn::Linear`, so that LoRA can adapt it.
class Modules {
 public:
  explicit Modules(size_t blocks);

  /// Records what one of the module's graphs does with the parameters. The training graph must come first.
  void note_uses(const graph::Program& program, const std::vector<graph::Segment>& segments);
  /// Declares the tensors of `state`, each in the block that `owners` names.
  void declare(const graph::Graph& graph, const std::map<std::string, size_t>& owners,
               const std::map<std::string, at::Tensor>& state);

  std::map<graph::ValueId, graph::Binding> bindings_for(const graph::Graph& graph) const;
  std::shared_ptr<torch::nn::Module> of_block(size_t block) const;
  /// Returns the parameters that a block uses, but another one holds.
  Tensors borrowed_by(size_t block) const;

 private:
  struct Uses {
    std::optional<nn::Purpose> purpose;  ///< That of its first use in a layer.
    std::set<size_t> blocks;
    std::set<std::string> linear_layers;  ///< The layers that it is the weight or the bias of, as "weight bias".
    bool has_other_uses = false;          ///< Whether anything but a linear layer uses it.
    bool is_read_directly = false;        ///< Whether anything but one of our layers uses it.
    bool is_trained = false;
    size_t owner = 0;

    /// Records how `step` uses the parameter, which is the value `id`.
    void note_use(const graph::Graph& graph, const graph::Step& step, graph::ValueId id);
  };

  nn::Purpose purpose_of(const std::string& name, const at::Tensor& values) const;
  bool declare_linear(const graph::Graph& graph, const graph::StoredTensor& weight,
                      const std::map<std::string, at::Tensor>& state);

  std::vector<std::shared_ptr<Container>> roots_;
  std::map<std::string, Uses> uses_;
  std::map<std::string, graph::Binding> bindings_;
  bool has_training_graph_ = false;
};

/// Gives the model the values that the archive has, unless this is a dry run.
void load_initial_weights(const std::map<std::string, at::Tensor>& state, const Model& model);

}  // namespace stoker::exported
