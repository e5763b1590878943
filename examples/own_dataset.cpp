// Trains a module on a torch::data dataset, both written as in LibTorch's tutorials, and then uses the trained module.
#include <stoker/stoker.h>
#include <torch/torch.h>

namespace {

/// A dataset of noisy 8×8 images, each with a bright row in one of four positions. The position is the label.
struct Rows : torch::data::Dataset<Rows> {
  explicit Rows(int64_t count) : images(torch::randn({count, 1, 8, 8})), labels(torch::randint(4, {count})) {
    images.select(1, 0).index_put_({torch::arange(count), 2 * labels}, 2.0);
  }

  torch::data::Example<> get(size_t index) override {
    return {images[static_cast<int64_t>(index)], labels[static_cast<int64_t>(index)]};
  }
  std::optional<size_t> size() const override { return labels.size(0); }

  torch::Tensor images;
  torch::Tensor labels;
};

struct Net : torch::nn::Module {
  torch::Tensor forward(const torch::Tensor& x) { return fc(torch::relu(conv(x)).view({-1, 144})); }

  torch::nn::Conv2d conv = register_module("conv", torch::nn::Conv2d(1, 4, 3));
  torch::nn::Linear fc = register_module("fc", torch::nn::Linear(144, 4));
};

}  // namespace

int main() try {
  torch::manual_seed(0);
  const Rows unseen(200);
  const auto net = std::make_shared<Net>();

  stoker::Recipe recipe;
  recipe.name = "rows";
  recipe.model = stoker::OwnModule(net);
  recipe.data = stoker::OwnData{.train = stoker::Samples::of(Rows(1000)), .eval = stoker::Samples::of(Rows(200))};
  recipe.task = stoker::Supervised{
      .loss = [](auto& logits, auto& labels) { return torch::nn::functional::cross_entropy(logits, labels); },
      .metrics = {stoker::Accuracy()}};
  recipe.optimizer = stoker::AdamOptions{{.lr = 0.01}};
  recipe.train.duration = stoker::Duration::epochs(3);
  recipe.train.batch_size = {50};
  recipe.train.engine.micro_batch_size = {25};
  stoker::train(recipe);  // If an earlier run was killed, this resumes from its last checkpoint.

  net->eval();
  fmt::println("{} of 200 right", (net->forward(unseen.images).argmax(1) == unseen.labels).sum().item<int64_t>());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
