// A custom training loop that runs on any number of ranks and writes checkpoints in the background:
//     mpirun -n 2 own_loop
#include <stoker/stoker.h>
#include <torch/torch.h>

int main() try {
  const stoker::Job job;
  const stoker::Group& ranks = job.world();

  torch::manual_seed(0);
  const torch::Tensor x = torch::randn({1000, 8});
  const torch::Tensor soft_labels = x.mm(torch::randn({8, 3})).softmax(1);
  const torch::nn::Sequential net(torch::nn::Linear(8, 32), torch::nn::ReLU(), torch::nn::Linear(32, 3));
  const auto loss = [](auto& logits, auto& labels) { return torch::nn::functional::cross_entropy(logits, labels); };

  const auto model = stoker::OwnModule(net).build();
  const auto task = stoker::Supervised{loss, {stoker::Accuracy()}}.build();
  stoker::Engine engine(*model, *task, stoker::AdamOptions(), {.micro_batch_size = {16}, .clip_norm = 1}, /*seed=*/0,
                        stoker::Layout::over(ranks, {.zero = 1}));

  constexpr int64_t kSteps = 200;
  stoker::Checkpointer checkpoints(engine, "runs/own-loop");
  const int64_t first = checkpoints.resume()["step"];
  stoker::Loader loader(stoker::Samples{x, soft_labels}.dataset(), {.samples = 1000, .batch_size = 64, .shuffle = true},
                        {}, {first, kSteps}, {engine.partition(), engine.device()});
  stoker::Totals totals;
  for (int64_t step = first; step < kSteps; ++step) {
    totals += engine.total(engine.train(loader.next(), step, /*lr=*/0.01));
    if ((step + 1) % 50 != 0) continue;
    stoker::log::info("step {}: {}", step + 1, stoker::format_metrics(task->metrics(std::exchange(totals, {}))));
    checkpoints.save(step + 1);
  }
  checkpoints.wait();

  const torch::Tensor count = torch::ones({1});
  ranks.all_reduce(count)->wait();
  if (ranks.is_leader()) fmt::println("{} ranks went from step {} to {}", count.item<float>(), first, kSteps);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
