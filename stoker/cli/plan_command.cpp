#include <fmt/ranges.h>

#include "stoker/base/table.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/output.h"
#include "stoker/planner/plan.h"
#include "stoker/recipe/resolve.h"

namespace stoker::cli {
namespace {

std::vector<std::string> plan_row(const Plan& plan) {
  const MeshShape shape = plan.parallel.shape();
  const auto share = [&](double seconds) { return fmt::format("{:.0f}%", 100 * seconds / plan.seconds()); };
  return {std::to_string(shape.data),
          std::to_string(shape.tensor),
          std::to_string(shape.pipeline),
          std::to_string(plan.parallel.zero),
          shape.pipeline > 1 ? Codec<PipelineSchedule>::write(plan.parallel.schedule, {}).text : "",
          std::to_string(plan.micro_batch_size),
          Codec<Recomputation>::write(plan.recompute, {}).text,
          format_bytes(static_cast<double>(plan.memory())),
          format_bytes(static_cast<double>(plan.sent_bytes())),
          fmt::format("{:.3g} s", plan.seconds()),
          share(plan.compute),
          share(plan.bubble),
          share(plan.communication)};
}

}  // namespace

int PlanCommand::run(const Registry& registry) const {
  ByteSize bytes;
  Codec<ByteSize>::read({Value::scalar(memory), "--memory"}, registry, bytes);
  const Cluster cluster{ranks, bytes.bytes, gflops * 1e9, bandwidth * 1e9};
  const std::vector<Plan> plans = plan_layouts(load_recipe(recipe, overrides, registry), cluster);
  if (json) {
    for (const Plan& plan : plans) print_line(dump(plan.json()));
    return 0;
  }

  std::vector<std::vector<std::string>> rows{{"data", "tensor", "pipeline", "zero", "schedule", "micro-batch",
                                              "recompute", "memory", "sent", "step", "compute", "bubble", "sending"}};
  const size_t shown = std::min(top, plans.size());
  for (const Plan& plan : std::span(plans).first(shown)) rows.push_back(plan_row(plan));
  print_line(format_table(rows, 0));
  print_wrapped(
      fmt::format("{} of the {} layouts that fit. Memory and bytes sent are for one step, on the rank with the most.",
                  shown, plans.size()));
  print_wrapped(fmt::format(
      "Times suppose {:g} GFLOP/s and {:g} GB/s for each rank; see --gflops and --bandwidth. For the first, set:\n",
      gflops, bandwidth));
  print_line("  {}", fmt::join(plans.front().keys(), " "));
  return 0;
}

}  // namespace stoker::cli
