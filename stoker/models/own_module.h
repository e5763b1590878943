#pragma once

#include "stoker/config/options.h"
#include "stoker/models/model.h"

namespace stoker {

/// Makes an existing `torch::nn::Module` a recipe's `model`. The module is trained in place, as one block.
class OwnModule {
 public:
  using Kind = Model;
  static constexpr auto kName = "own_module";
  static constexpr auto kHelp = "The program's own module";

  using Forward = std::function<Tensors(const Tensors&)>;

  OwnModule() = default;

  /// Takes a module and a function that runs it. `module` is a `std::shared_ptr`, or a holder such as
  /// `torch::nn::Sequential`.
  template <class Pointer>
  OwnModule(const Pointer& module, Forward forward) : forward_(std::move(forward)) {
    if constexpr (requires { module.ptr(); }) {
      module_ = module.ptr();
    } else {
      module_ = module;
    }
  }

  /// Takes a module whose `forward` maps one tensor to another.
  template <class Pointer>
    requires requires(Pointer module, at::Tensor x) { module->forward(x); }
  explicit OwnModule(const Pointer& module)
      : OwnModule(module,
                  [own = module](const Tensors& inputs) mutable { return Tensors{own->forward(inputs.at(0))}; }) {}

  void describe(Fields& /*fields*/) {}
  std::unique_ptr<Model> build(const Model::Context& /*context*/) const { return build(); }
  /// Returns a model of the module. Only one such model may exist at a time, since they would share their weights.
  std::unique_ptr<Model> build() const;

 private:
  std::shared_ptr<torch::nn::Module> module_;
  Forward forward_;
  std::shared_ptr<std::weak_ptr<Forward>> built_ = std::make_shared<std::weak_ptr<Forward>>();
};

}  // namespace stoker
