#include "stoker/data/images/preprocessing.h"

#include <algorithm>
#include <cmath>

#include "stoker/data/images/transforms.h"
#include "stoker/formats/location.h"
#include "stoker/formats/yaml.h"

namespace stoker {
namespace {

bool has_type(const Value& step, std::string_view type) {
  return step.find("type") != nullptr && step.find("type")->text == type;
}

const Value* find_step(const Value& steps, std::string_view type) {
  const auto step = std::ranges::find_if(steps.items, [&](const Value& one) { return has_type(one, type); });
  return step == steps.items.end() ? nullptr : &*step;
}

/// In the form of an export's.
Json from_timm(const Json& settings) {
  const Json size{settings.at("input_size").at(1), settings.at("input_size").at(2)};
  const double side =
      std::floor(std::max(size[0].get<double>(), size[1].get<double>()) / settings.value("crop_pct", 0.875));
  // With crop_mode squash, both sides are resized, whatever the picture's shape.
  const Json resized = settings.value("crop_mode", "center") == "squash" ? Json{side, side} : Json(side);
  return {
      {"train_size", size},
      {"transforms",
       {{{"type", Resize::kName}, {"size", resized}, {"interpolation", settings.value("interpolation", "bilinear")}},
        {{"type", CenterCrop::kName}, {"size", size}},
        {{"type", Normalize::kName}, {"mean", settings.at("mean")}, {"std", settings.at("std")}}}}};
}

}  // namespace

std::optional<Preprocessing> Preprocessing::in_config(const fs::path& file) {
  Json config = read_json_object(file);
  for (const auto& [key, known] :
       {std::pair{"/pretrained_cfg/crop_mode", Json{"center", "squash"}}, {"/global_pool", Json::array({"avg"})}}) {
    const Json given = config.contains(Json::json_pointer(key)) ? config[Json::json_pointer(key)] : known.front();
    if (std::ranges::count(known.get_ref<const Json::array_t&>(), given) == 0)
      throw InputError("{}: {} must be one of {}; got {:.100}. Choose another model", file.string(), key + 1,
                       dump(known), dump(given));
  }
  try {
    if (config.contains("pretrained_cfg")) config = from_timm(config["pretrained_cfg"]);
  } catch (const Json::exception&) {
    throw InputError("{}: pretrained_cfg needs input_size, mean and std; or give data.transforms.train", file.string());
  }
  if (!config.contains("train_size") || !config.contains("transforms")) return std::nullopt;
  return Preprocessing{parse_yaml(dump(config["train_size"]), file), parse_yaml(dump(config["transforms"]), file)};
}

Value Preprocessing::applied_to(const Value& usual) const {
  Value train = usual;
  std::erase_if(train.items, [](const Value& step) { return has_type(step, Normalize::kName); });
  const auto is_crop = [](const Value& step) { return has_type(step, RandomResizedCrop::kName); };
  const bool takes_any_size = std::ranges::any_of(train.items, is_crop);
  Value& sizing = takes_any_size ? *std::ranges::find_if(train.items, is_crop)
                                 : train.items.emplace_back(nest("type", Value::scalar(Resize::kName)));
  sizing.set("size", size);
  const Value* resize = find_step(evaluation, Resize::kName);
  if (resize != nullptr && resize->find("interpolation") != nullptr)
    sizing.set("interpolation", *resize->find("interpolation"));
  if (const Value* normalize = find_step(evaluation, Normalize::kName)) train.items.push_back(*normalize);

  Value transforms = nest("train", train);
  if (takes_any_size && resize != nullptr) transforms.set("eval", evaluation);
  return transforms;
}

}  // namespace stoker
