#include <fmt/ranges.h>

#include "stoker/base/table.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/output.h"
#include "stoker/planner/plan.h"
#include "stoker/recipe/resolve.h"

namespace stoker::cli {
namespace {

/// Returns the heading and the text of each column for one plan.
std::vector<std::pair<std::string, std::string>> plan_columns(const Plan& plan) {
  const MeshShape shape = plan.parallel.shape();
  const auto share = [&](double seconds) { return fmt::format("{:.0f}%", 100 * seconds / plan.seconds()); };
  std::vector<std::pair<std::string, std::string>> columns;
  columns.reserve(kAxes.size());
  for (const Axis& axis : kAxes) columns.emplace_back(axis.name, std::to_string(shape.*axis.size));
  columns.emplace_back("zero", std::to_string(plan.parallel.zero));
  if (plan.is_for_gpu) columns.emplace_back("offload", Codec<Offloading>::write(plan.parallel.offload, {}).text);
  columns.insert(
      columns.end(),
      {{"schedule", shape.pipeline > 1 ? Codec<PipelineSchedule>::write(plan.parallel.schedule, {}).text : ""},
       {"micro-batch", std::to_string(plan.micro_batch_size)},
       {"recompute", Codec<Recomputation>::write(plan.recompute, {}).text},
       {"memory", format_bytes(static_cast<double>(plan.memory()))},
       {"sent", format_bytes(static_cast<double>(plan.sent_bytes()))},
       {"step", fmt::format("{:.3g} s", plan.seconds())},
       {"bubble", share(plan.bubble)},
       {"sending", share(plan.communication)}});
  return columns;
}

}  // namespace

int PlanCommand::run(const Registry& registry) const {
  ByteSize bytes;
  Codec<ByteSize>::read({Value::scalar(memory), "--memory"}, registry, bytes);
  const Cluster cluster{ranks, bytes.bytes, gflops * 1e9, bandwidth * 1e9, latency * 1e-6};
  const std::vector<Plan> plans = plan_layouts(load_recipe(recipe, overrides, registry), cluster);
  if (json) {
    for (const Plan& plan : plans) print_line(dump(plan.json()));
    return 0;
  }

  std::vector<std::vector<std::string>> rows(1);
  for (const auto& [heading, text] : plan_columns(plans.front())) rows.front().push_back(heading);
  const size_t shown = std::min(top, plans.size());
  for (const Plan& plan : std::span(plans).first(shown)) {
    rows.emplace_back();
    for (const auto& [heading, text] : plan_columns(plan)) rows.back().push_back(text);
  }
  print_line(format_table(rows, 0));
  print_wrapped(
      fmt::format("{} of the {} layouts that fit. Memory and bytes sent are for one step, on the rank with the most.",
                  shown, plans.size()));
  print_wrapped(
      fmt::format("Times suppose {:g} GFLOP/s, {:g} GB/s and a latency of {:g} µs; see --gflops, --bandwidth and "
                  "--latency. For the first, set:\n",
                  gflops, bandwidth, latency));
  print_line("  {}", fmt::join(plans.front().keys(), " "));
  return 0;
}

}  // namespace stoker::cli
