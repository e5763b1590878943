#include <fmt/ranges.h>

#include "stoker/base/table.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/output.h"
#include "stoker/planner/summary.h"
#include "stoker/recipe/resolve.h"

namespace stoker::cli {
namespace {

std::string size_of(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

void print_layers(const Summary& summary) {
  const auto count = [](int64_t number) { return number == 0 ? "" : format_count(number); };
  std::vector<std::vector<std::string>> rows{{"layer", "operation", "output", "parameters", "FLOPs"}};
  for (const auto& [name, operation, shape, parameters, flops, is_tuned] : summary.layers) {
    rows.push_back({name, is_tuned ? operation : operation + " (LibTorch)", fmt::format("{}", fmt::join(shape, "×")),
                    count(parameters), operation.empty() ? "?" : count(flops)});
  }
  rows.push_back({"total", "", "", format_count(summary.parameters), count(summary.flops)});
  print_line(format_table(rows, 3));
  // The share is rounded down, so that 100% means all.
  const int64_t per_mille = summary.flops == 0 ? 0
                                               : static_cast<int64_t>(1000 * (static_cast<double>(summary.tuned_flops) /
                                                                              static_cast<double>(summary.flops)));
  print_wrapped(fmt::format(
      "Shapes and FLOPs are for one sample's forward pass. Training takes about three times the FLOPs. "
      "Stoker's tuned kernels compute {:g}% of {}.\n",
      static_cast<double>(per_mille) / 10,
      std::ranges::count(summary.layers, "", &ModelProfile::Layer::operation) > 0 ? "those that are known" : "them"));
}

void print_memory(const Summary& summary, const Recipe& recipe) {
  const RankEstimate::Memory& memory = summary.memory;
  const int64_t ranks = recipe.parallel.shape().ranks();
  std::vector<std::vector<std::string>> rows{
      {ranks == 1 ? "tensors"
                  : fmt::format("tensors on {} of {} ranks", summary.rank_estimates.size() > 1 ? "the fullest" : "each",
                                ranks),
       "memory"}};
  const std::string activations = fmt::format("activations, at micro-batch size {}", summary.micro_batch_size);
  for (const auto& [name, bytes] :
       std::initializer_list<std::pair<std::string, int64_t>>{{"weights", memory.weights},
                                                              {"gradients", memory.gradients},
                                                              {"optimizer state", memory.optimizer},
                                                              {"on their way between ranks", memory.buckets},
                                                              {"batches", memory.batches},
                                                              {activations, memory.activations},
                                                              {"more while updating", memory.update},
                                                              {"expected peak", memory.total()}}) {
    if (bytes > 0) rows.push_back({name, size_of(bytes)});
  }
  if (summary.stages.size() > 1) print_wrapped(fmt::format("The stages have {} blocks.\n", summary.stages));
  print_line(format_table(rows, 1));
  if (recipe.train.engine.device.is_gpu())
    print_wrapped("That is on a GPU, without the memory that CUDA and its libraries take for themselves.");
  if (summary.offloaded_bytes > 0) {
    print_wrapped(fmt::format("The offloaded optimizer takes another {} of the host's memory{}.",
                              size_of(summary.offloaded_bytes), ranks == 1 ? "" : " for that rank"));
  }
  if (recipe.parallel.offload == Offloading::kOptimizer && !recipe.train.engine.device.is_gpu())
    print_wrapped("That is on a CPU, where parallel.offload changes nothing. Add train.device=cuda to see its effect.");
  if (const auto& budget = summary.budget)
    print_wrapped(
        fmt::format("That {} {}.", memory.total() <= budget->bytes() ? "fits" : "does not fit", budget->str()));
}

}  // namespace

int SummaryCommand::run(const Registry& registry) const {
  const Recipe loaded = load_recipe(recipe, overrides, registry);
  const Summary summary = summarize(loaded);
  if (json) {
    print_line(dump(summary.json()));
  } else {
    print_layers(summary);
    print_memory(summary, loaded);
  }
  return 0;
}

}  // namespace stoker::cli
