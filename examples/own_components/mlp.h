#pragma once

#include <stoker/stoker.h>

/// A custom model with two blocks, so pipeline parallelism can split it into two stages. Stoker's layers use its tuned
/// kernels and support THOR. Standard LibTorch layers work too.
struct MlpOptions {
  using Kind = stoker::Model;
  static constexpr auto kName = "mlp";
  static constexpr auto kHelp = "A multilayer perceptron with two dense layers";

  int64_t hidden = 64;

  void describe(stoker::Fields& fields) { fields.add("hidden", hidden, "The width of the hidden layer").at_least(1); }

  std::unique_ptr<stoker::Model> build(const stoker::Model::Context& context) const {
    const auto images = stoker::ImageSchema::from(context.schema);
    const auto first = std::make_shared<stoker::nn::Linear>(images.channels * images.train_size.area(), hidden);
    auto model = std::make_unique<stoker::Model>();
    model->add({"hidden", first, [first](const stoker::Tensors& inputs) {
                  return stoker::Tensors{first->forward(inputs[0].flatten(1)).relu()};
                }});
    model->add("head", std::make_shared<stoker::nn::Linear>(hidden, std::ssize(images.classes)));
    model->import_rules.heads = {"head"};
    return model;
  }
};
