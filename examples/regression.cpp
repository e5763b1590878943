// Trains a standard LibTorch module from a loss function and two tensors, and accepts Stoker's full command line:
//     regression train.precision=bf16 parallel.data=2 --out runs/sine
#include <stoker/stoker.h>
#include <torch/torch.h>

// NOLINTNEXTLINE(bugprone-exception-escape): run_command reports the errors of training.
int main(int argc, char** argv) {
  torch::manual_seed(0);  // Every rank must generate the same samples.
  const torch::Tensor x = torch::rand({2000, 2}) * 4 - 2;
  const torch::Tensor y = x.prod(1, /*keepdim=*/true).sin();
  const torch::nn::Sequential net(torch::nn::Linear(2, 64), torch::nn::GELU(), torch::nn::Linear(64, 1));

  stoker::Recipe recipe;
  recipe.name = "regression";
  recipe.model = stoker::OwnModule(net);
  recipe.data = stoker::OwnData{.train = {x, y}, .splits = {.holdout = 0.1}};
  recipe.task = stoker::Supervised{.loss = [](auto& output, auto& target) { return torch::mse_loss(output, target); },
                                   .metrics = {stoker::MeanMetric("absolute_error", [](auto& output, auto& target) {
                                     return abs(output - target);
                                   })}};
  recipe.optimizer = stoker::AdamOptions{{.lr = 0.02}};
  recipe.train.duration = stoker::Duration::epochs(20);
  recipe.train.batch_size = {100};
  return stoker::run_command(argc, argv, recipe);
}
