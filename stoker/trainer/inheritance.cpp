#include "stoker/trainer/inheritance.h"

#include <algorithm>

#include "stoker/formats/yaml.h"
#include "stoker/models/bert_options.h"
#include "stoker/models/transformer.h"
#include "stoker/trainer/pretrained.h"

namespace stoker {
namespace {

std::string type_of(const Source& component) {
  return component.value.is_scalar() ? component.value.text : component.at("type").value.text;
}

bool leaves_architecture_open(const Source& model, const Registry& registry) {
  const std::string type = type_of(model);
  if (type == BertOptions::kName) return model.at("size").value.is_null();
  const auto transformer = registry.find(Model::kKind, TransformerOptions::kName);
  if (type != TransformerOptions::kName || !transformer) return false;
  // A run's own recipe.yaml states every option.
  return std::ranges::any_of(transformer->write(Selection::kAll).items,
                             [&](const Value& option) { return model.value.find(option.key) == nullptr; });
}

void lay_beneath_model(Value& recipe, Value inherited) {
  const Value model = Source{recipe, ""}.at("model").value;
  merge(inherited, model.is_scalar() ? nest("type", model) : model);
  inherited.origin = model.origin;
  recipe.set("model", inherited);
}

/// Returns the data type's own training transforms, unless it has none or the recipe replaces them.
std::optional<Value> usual_transforms(const Source& data, const Registry& registry) {
  const auto set = registry.find(DataSource::kKind, type_of(data));
  if (!set || data.at("transforms.train").value.is_list()) return std::nullopt;
  const Value usual = Source{set->write(Selection::kAll), ""}.at("transforms.train").value;
  return usual.is_list() ? std::optional(usual) : std::nullopt;
}

void lay_beneath_transforms(Value& recipe, Value transforms) {
  const Source given = Source{recipe, ""}.at("data");
  if (!given.at("transforms.train").value.is_null()) transforms.erase("eval");  // It is to follow the change.
  if (const Value own = given.at("transforms").value; !own.is_null()) merge(transforms, own);
  Value data = given.value.is_scalar() ? nest("type", given.value) : given.value;
  data.set("transforms", transforms);
  recipe.set("data", data);
}

}  // namespace

Json inherit_from_pretrained(Value& recipe, const Registry& registry, const Json& earlier) {
  const Source source{recipe, ""};
  const Source named = source.at("init.from");
  if (!named.value.is_scalar() || named.value.text == "none") return nullptr;
  Location from;
  Codec<Location>::read(named, registry, from);

  Json record = earlier.contains("from") && earlier["from"] == from.text ? earlier : Json{{"from", from.text}};
  const auto inherited = [&](const char* key, const std::function<Value(const Pretrained&)>& look_up) {
    if (record.contains(key)) return parse_yaml(record[key], from.text);
    Value value = named.blame([&] { return look_up(Pretrained(from)); });
    record[key] = to_yaml(value);
    return value;
  };
  if (const Source model = source.at("model"); leaves_architecture_open(model, registry))
    lay_beneath_model(recipe, inherited("model", [&](const Pretrained& pretrained) {
                        return pretrained.architecture(type_of(model));
                      }));
  if (const std::optional<Value> usual = usual_transforms(source.at("data"), registry)) {
    const Value transforms = inherited("transforms", [&](const Pretrained& pretrained) {
      const std::optional<Preprocessing> preprocessing = pretrained.preprocessing();
      return preprocessing ? preprocessing->applied_to(*usual) : Value();
    });
    if (!transforms.is_null()) lay_beneath_transforms(recipe, transforms);
  }
  return record;
}

}  // namespace stoker
