#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/base/table.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/output.h"
#include "stoker/inference/evaluate.h"
#include "stoker/inference/export.h"

namespace stoker::cli {
namespace {

std::string format_metric_cell(const Json& value) {
  if (value.is_number_float()) return fmt::format("{:.4f}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string table_of_classes(const Json& classes) {
  std::vector<std::vector<std::string>> rows{{"class", "samples", "precision", "recall", "f1"}};
  for (const Json& figures : classes)
    std::ranges::transform(figures, std::back_inserter(rows.emplace_back()), format_metric_cell);
  return format_table(rows, /*text_columns=*/1);
}

}  // namespace

Checkpoint pick_checkpoint(const std::string& run, const std::string& which) {
  Checkpoint checkpoint = select_checkpoint(expand_home(run), which);
  log::info("using {}, from step {}", checkpoint.folder().string(), checkpoint.step());
  return checkpoint;
}

Predictor ModelArguments::load(const Registry& registry) const {
  if (device.find(',') != std::string::npos)
    throw InputError("--device takes one device, such as cuda:1; got {}", device);
  DeviceChoice choice;
  Codec<DeviceChoice>::read({Value::scalar(device), "--device"}, registry, choice);
  PredictOptions completed = options;
  try {
    completed.device = choice.resolve(0, 1, gpu_count());
  } catch (const OptionError& error) {
    throw InputError("--device {}", error.problem());
  }

  if (!Predictor::is_single_model(folder)) return Predictor(pick_checkpoint(folder, checkpoint), completed, registry);
  if (!checkpoint.empty()) throw InputError("--checkpoint needs a run, and {} is a single model", folder);
  return Predictor(folder, completed, registry);
}

int EvalCommand::run(const Registry& registry, const Group& group) const {
  Split chosen = Split::kEval;
  Codec<Split>::read({Value::scalar(split), "--split"}, registry, chosen);
  std::vector<fs::path> paths(data.size());
  std::ranges::transform(data, paths.begin(), expand_home);
  const Checkpoint picked = pick_checkpoint(folder, checkpoint);
  Json result = data.empty() ? evaluate(picked, chosen, overrides, registry, group)
                             : evaluate_on(picked, paths, overrides, registry, group);
  if (!group.is_leader()) return 0;
  if (json) {
    print_line(dump(result));
    return 0;
  }
  for (const auto& [name, value] : result.items()) {
    if (name != "checkpoint" && name != "classes")
      print_wrapped(fmt::format("{:<17} {}", name, format_metric_cell(value)), std::string(18, ' '));
  }
  if (result.contains("classes")) print_text("\n" + table_of_classes(result["classes"]));
  return 0;
}

int ExportCommand::run(const Registry& registry) const {
  const fs::path destination = expand_home(target);
  ExportOptions options;
  Codec<ExportFormat>::read({Value::scalar(format), "--format"}, registry, options.format);
  if (!type.empty()) Codec<ExportType>::read({Value::scalar(type), "--type"}, registry, options.type.emplace());
  for (const std::string& name : export_model(pick_checkpoint(folder, checkpoint), destination, registry, options)) {
    print_line(destination / name);
  }
  return 0;
}

}  // namespace stoker::cli
