#include "stoker/report/best_checkpoint.h"

#include "stoker/config/source.h"
#include "stoker/formats/yaml.h"

namespace stoker::report {

std::optional<fs::path> find_best_checkpoint(const fs::path& run) {
  const fs::path recipe = run / "recipe.yaml";
  if (!fs::exists(recipe)) return std::nullopt;
  const std::string metric = Source{read_yaml(recipe), ""}.at("checkpoint.best.0.metric").value.text;
  const fs::path folder = run / "checkpoints" / ("best-" + metric);
  return fs::exists(folder) ? std::optional(folder) : std::nullopt;
}

}  // namespace stoker::report
