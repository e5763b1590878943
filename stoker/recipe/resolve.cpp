#include "stoker/recipe/resolve.h"

#include "stoker/checkpoint/pretrained.h"
#include "stoker/checkpoint/programs.h"
#include "stoker/formats/yaml.h"
#include "stoker/models/auto_model.h"
#include "stoker/recipe/recipe_files.h"

namespace stoker {
namespace {

std::string type_of(const Source& component) {
  return component.value.is_scalar() ? component.value.text : component.at("type").value.text;
}

/// Looks things up in `init.from`, unless an earlier record of the same `init.from` has them.
class Inheritance {
 public:
  Inheritance(Source named, const Registry& registry, const Json& earlier) : named_(std::move(named)) {
    Codec<Location>::read(named_, registry, from_);
    record_ = earlier.contains("from") && earlier["from"] == from_.text ? earlier : Json{{"from", from_.text}};
  }

  Value take(const char* key, const std::function<Value(const Pretrained&)>& look_up) {
    if (record_.contains(key)) return parse_yaml(record_[key], from_.text);
    Value value = named_.blame([&] {
      if (!pretrained_) pretrained_.emplace(from_);
      return look_up(*pretrained_);
    });
    record_[key] = to_yaml(value);
    return value;
  }

  const Json& record() const { return record_; }

 private:
  Source named_;
  Location from_;
  Json record_;
  std::optional<Pretrained> pretrained_;
};

void inherit_model(Value& recipe, const Registry& registry, Inheritance& inheritance) {
  const Source given = Source{recipe, ""}.at("model");
  Value own = given.value.is_scalar() ? nest("type", given.value) : given.value;
  std::string type = type_of(given);
  const bool is_auto = type == AutoModelOptions::kName;
  if (is_auto) {
    if (own.find("size") != nullptr)
      given.at("size").fail("cannot be used with model: auto, which takes the size from init.from; leave it out");
    const auto find_type = [&](const Pretrained& from) {
      return nest("type", Value::scalar(from.model_type(registry)));
    };
    type = type_of({inheritance.take("model_type", find_type), ""});
    Value named = Value::scalar(type);
    named.origin = given.value.origin;
    own.set("type", named);
  }
  const detail::ComponentPtr component = registry.find(Model::kKind, type);
  const auto adapter = adapter_of(component ? component->adapter() : std::any());
  if (!is_auto && !adapter->leaves_architecture_open(given)) return;

  Value model = inheritance.take("model", [&](const Pretrained& from) { return from.architecture(type, *adapter); });
  merge(model, own);
  model.origin = given.value.origin;
  recipe.set("model", model);
}

/// Returns the data type's own training transforms, unless it has none or the recipe replaces them.
std::optional<Value> usual_transforms(const Source& data, const Registry& registry) {
  const auto set = registry.find(DataSource::kKind, type_of(data));
  if (!set || data.at("transforms.train").value.is_list()) return std::nullopt;
  const Value usual = Source{set->write(Selection::kAll), ""}.at("transforms.train").value;
  return usual.is_list() ? std::optional(usual) : std::nullopt;
}

void inherit_transforms(Value& recipe, const Registry& registry, Inheritance& inheritance) {
  const Source given = Source{recipe, ""}.at("data");
  const std::optional<Value> usual = usual_transforms(given, registry);
  if (!usual) return;
  Value transforms = inheritance.take("transforms", [&](const Pretrained& from) {
    const std::optional<Preprocessing> preprocessing = from.preprocessing();
    return preprocessing ? preprocessing->applied_to(*usual) : Value();
  });
  if (transforms.is_null()) return;

  // If the recipe changes a training transform, the evaluation's transforms are derived from the changed ones.
  if (!given.at("transforms.train").value.is_null()) transforms.erase("eval");
  if (const Value own = given.at("transforms").value; !own.is_null()) merge(transforms, own);
  Value data = given.value.is_scalar() ? nest("type", given.value) : given.value;
  data.set("transforms", transforms);
  recipe.set("data", data);
}

void inherit_storage(Value& recipe, Inheritance& inheritance) {
  const Source given{recipe, ""};
  const Value storage = given.at("init.storage").value;
  if (!given.at("lora").value.is_map() || (!storage.is_null() && storage.text != "auto")) return;
  const auto find_type = [](const Pretrained& from) {
    return nest("init.storage", Value::scalar(from.is_bf16() ? "bf16" : "fp32"));
  };
  merge(recipe, inheritance.take("storage", find_type));
}

}  // namespace

Recipe resolve_recipe(Value recipe, const Registry& registry, const Json& inherited) {
  const Source source{recipe, ""};
  const Source named = source.at("init.from");
  if (!named.value.is_scalar() || named.value.text == "none") {
    if (type_of(source.at("model")) == AutoModelOptions::kName)
      source.at("model").fail(AutoModelOptions::kNeedsWeights);
    identify_programs(recipe);
    return Recipe::read(recipe, registry);
  }
  Inheritance inheritance(named, registry, inherited);
  inherit_model(recipe, registry, inheritance);
  inherit_transforms(recipe, registry, inheritance);
  inherit_storage(recipe, inheritance);
  identify_programs(recipe);
  Recipe resolved = Recipe::read(recipe, registry);
  resolved.inherited = inheritance.record();
  return resolved;
}

Recipe load_recipe(const std::string& reference, const std::vector<std::string>& overrides, const Registry& registry,
                   const Json& inherited) {
  Recipe recipe = resolve_recipe(read_recipe_file(reference, overrides, registry), registry, inherited);
  recipe.name = resolve_path(reference).stem();
  return recipe;
}

}  // namespace stoker
