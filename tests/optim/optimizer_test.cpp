#include <torch/optim.h>

#include "stoker/formats/yaml.h"
#include "stoker/kernels/updates.h"
#include "stoker/optim/optimizer.h"
#include "stoker/trainer/builtins.h"
#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

namespace stock = torch::optim;

using MakeReference = std::function<std::unique_ptr<stock::Optimizer>(const Tensors&)>;

std::vector<nn::Parameter> some_parameters() {
  return {{"conv.weight", at::randn({5, 3, 3, 3}).requires_grad_()},
          {"conv.bias", at::randn({5}).requires_grad_()},
          {"fc.weight", at::randn({70, 131}).requires_grad_()}};
}

std::unique_ptr<Optimizer> make_optimizer(const std::string& yaml, const ParameterStore& store) {
  Choice<Optimizer> choice;
  Codec<Choice<Optimizer>>::read({parse_yaml(yaml, "r.yaml"), "optimizer"}, builtin_components(), choice);
  return choice.build({store});
}

/// Ten updates of ours in `type`, against LibTorch's optimizer in float64.
void expect_same_updates(const std::string& yaml, const MakeReference& make_reference, at::ScalarType type,
                         double tolerance) {
  const ParameterStore store(some_parameters(), 0, type);
  Tensors twins;
  for (const auto& entry : store.entries())
    twins.push_back(entry.tensor.detach().to(at::kDouble, false, /*copy=*/true).requires_grad_());
  const auto ours = make_optimizer(yaml, store);
  const auto theirs = make_reference(twins);
  for (int64_t number = 1; number <= 10; ++number) {
    for (size_t i = 0; i < twins.size(); ++i) {
      twins[i].mutable_grad() = store.entries()[i].tensor.grad().normal_().to(at::kDouble, false, /*copy=*/true);
    }
    ours->update(ours->base_lr(), number);
    theirs->step();
  }
  for (size_t i = 0; i < twins.size(); ++i) EXPECT_LT(distance(store.entries()[i].tensor, twins[i]), tolerance) << yaml;
}

template <class Reference, class Options>
void expect_matches_libtorch(const std::string& yaml, const Options& options) {
  const MakeReference make = [&](const Tensors& tensors) { return std::make_unique<Reference>(tensors, options); };
  on_each_instruction_set([&] { expect_same_updates(yaml, make, at::kFloat, 1e-6); });
  expect_same_updates(yaml, make, at::kDouble, 1e-14);
}

TEST(Optimizer, SgdMatchesLibTorch) {
  expect_matches_libtorch<stock::SGD>("{type: sgd, lr: 0.1}", stock::SGDOptions(0.1));
  expect_matches_libtorch<stock::SGD>("{type: sgd, lr: 0.1, momentum: 0.9, weight_decay: 0.2}",
                                      stock::SGDOptions(0.1).momentum(0.9).weight_decay(0.2));
  expect_matches_libtorch<stock::SGD>("{type: sgd, lr: 0.1, momentum: 0.8, nesterov: true}",
                                      stock::SGDOptions(0.1).momentum(0.8).nesterov(true));
}

TEST(Optimizer, AdamMatchesLibTorch) {
  expect_matches_libtorch<stock::Adam>("{type: adam, lr: 0.1, weight_decay: 0.2, eps: 0.01}",
                                       stock::AdamOptions(0.1).weight_decay(0.2).eps(0.01));
  expect_matches_libtorch<stock::AdamW>("{type: adamw, lr: 0.1, betas: [0.7, 0.9]}",
                                        stock::AdamWOptions(0.1).betas({0.7, 0.9}));
}

TEST(Optimizer, TheFirstGroupThatMatchesApplies) {
  const MakeReference make = [](const Tensors& tensors) {
    std::vector<stock::OptimizerParamGroup> groups;
    groups.emplace_back(Tensors{tensors[0]},
                        std::make_unique<stock::SGDOptions>(stock::SGDOptions(0.05).weight_decay(0.2)));
    groups.emplace_back(Tensors{tensors[1]}, std::make_unique<stock::SGDOptions>(0.1));
    groups.emplace_back(Tensors{tensors[2]},
                        std::make_unique<stock::SGDOptions>(stock::SGDOptions(0.1).weight_decay(0.2)));
    return std::make_unique<stock::SGD>(groups, stock::SGDOptions(0.1));
  };
  expect_same_updates(
      "{type: sgd, lr: 0.1, weight_decay: 0.2, groups: [{match: '*.bias', weight_decay: 0}, {match: [conv], lr_scale: "
      "0.5}]}",
      make, at::kFloat, 1e-6);
}

TEST(Optimizer, APatternThatFitsNothingIsRefused) {
  const ParameterStore store(some_parameters(), 0, at::kFloat);
  EXPECT_THAT([&] { make_optimizer("type: sgd\ngroups:\n  - match: bias", store); },
              is_refused("r.yaml:3", "optimizer.groups.0.match", "*bias*"));
}

TEST(Optimizer, SumOfSquaresMatchesAten) {
  on_each_instruction_set([] {
    for (const int64_t size : {1, 17, 4096, 1'000'003}) {
      const at::Tensor x = at::randn({size});
      EXPECT_LT(distance(kernels::sums_of_squares({x})[0], x.to(at::kDouble).square().sum()), 1e-6);
    }
  });
}

TEST(Lookahead, TakesBackAPartOfEveryFewUpdates) {
  const ParameterStore store(some_parameters(), 0, at::kDouble);
  const auto optimizer = make_optimizer("{type: sgd, lookahead: {every: 3, share: 0.25}}", store);
  const at::Tensor& weight = store.entries().back().tensor;
  const at::Tensor start = weight.detach().clone();
  weight.grad().fill_(1);
  int64_t number = 0;
  for (const double fall : {1.0, 2.0, 0.75, 1.75, 2.75, 1.5, 2.5}) {
    optimizer->update(1, ++number);
    EXPECT_LT(distance(weight, start - fall), 1e-12) << number;
  }
}

}  // namespace
}  // namespace stoker::test
