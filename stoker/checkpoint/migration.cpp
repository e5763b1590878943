#include "stoker/checkpoint/migration.h"

#include "stoker/base/text.h"
#include "stoker/config/source.h"
#include "stoker/formats/yaml.h"

namespace stoker {
namespace {

void migrate_from_format_1(Json& state) {
  state["format_version"] = 2;
  if (state.contains("schema") && state["schema"].is_object())
    state["schema"]["first_format"] = 1;  // See `began_in_format_1`.

  // Format 2 records the `checkpoint.keep` that a checkpoint was written with. With null, it is never removed.
  const Source recipe{parse_yaml(state.value("recipe", ""), "the saved recipe"), ""};
  const std::optional<double> keep = parse_number(recipe.at("checkpoint.keep").value.text);
  state["keep"] = keep ? Json(static_cast<int64_t>(*keep)) : Json();

  // Format 2 also records the loss of the best evaluation, to break ties. Format 1 has that loss only at the start of a
  // line of text, as in "loss 0.3107".
  if (!state.contains("hooks")) return;
  const std::vector<std::string> words = split(state.at("progress").value("last_evaluation", ""), ' ');
  const std::optional<double> loss = words.size() > 1 && words[0] == "loss" ? parse_number(words[1]) : std::nullopt;
  for (const auto& [key, watch] : state["hooks"].items()) {
    if (loss && key.starts_with("best:") && watch.at("step") == state["progress"].at("evaluated").at("steps"))
      watch["loss"] = *loss;
  }
}

}  // namespace

void migrate_state(Json& state) {
  if (state.at("format_version") == 1) migrate_from_format_1(state);
}

}  // namespace stoker
