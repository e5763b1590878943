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

/// Converts timm's `pretrained_cfg` to the form that Stoker's export has.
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

/// Pillow's numbers for its resampling filters.
constexpr int kPillowBilinear = 2;
constexpr int kPillowBicubic = 3;

/// Converts a size of transformers', which is a side or an object, to `[height, width]` or to the shorter side.
Json from_size_object(const Json& size) {
  if (size.is_number()) return {size, size};
  return size.contains("shortest_edge") ? size["shortest_edge"] : Json{size.at("height"), size.at("width")};
}

Json to_size_object(const Json& size, bool is_shorter_side) {
  const Json& height = size.is_array() ? size.front() : size;
  if (is_shorter_side && size.size() == 1) return {{"shortest_edge", height}};
  return {{"height", height}, {"width", size.is_array() ? size.back() : size}};
}

/// Converts an image processor's settings to the form that Stoker's export has.
Json from_image_processor(const Json& settings) {
  Json size = from_size_object(settings.at("size"));
  Json steps =
      Json::array({{{"type", Resize::kName},
                    {"size", size},
                    {"interpolation", settings.value("resample", Json()) == kPillowBicubic ? "bicubic" : "bilinear"}}});
  if (settings.value("do_center_crop", Json()) == true) {
    size = from_size_object(settings.at("crop_size"));
    steps.push_back({{"type", CenterCrop::kName}, {"size", size}});
  }
  if (settings.value("do_normalize", Json()) != false)
    steps.push_back(
        {{"type", Normalize::kName}, {"mean", settings.at("image_mean")}, {"std", settings.at("image_std")}});
  return {{"train_size", {size.at(0), size.at(1)}}, {"transforms", steps}};
}

/// Rewrites the settings of ConvNeXt's processor, which transformers' ResNet uses too, as a plain resize and crop.
Json without_crop_share(Json settings) {
  constexpr int kSmallestUncropped = 384;
  const Json type = settings.value("image_processor_type", settings.value("feature_extractor_type", Json()));
  const Json given = settings.value("size", Json());
  const Json side = given.is_object() ? given.value("shortest_edge", Json()) : given;
  const Json share = settings.value("crop_pct", Json(0.875));
  if (!dump(type).starts_with("\"ConvNext") || !side.is_number_integer() || !share.is_number() || share < 0.01)
    return settings;
  const Json square = {{"height", side}, {"width", side}};
  const bool crops = side < kSmallestUncropped;
  settings.update(
      {{"size", crops ? Json{{"shortest_edge", std::floor(side.get<double>() / share.get<double>())}} : square},
       {"do_center_crop", crops},
       {"crop_size", square},
       {"resample", settings.value("resample", Json(kPillowBicubic))},
       {"crop_pct", nullptr}});
  return settings;
}

Preprocessing preprocessing_in(const Json& config, const fs::path& file) {
  return {parse_yaml(dump(config.at("train_size")), file), parse_yaml(dump(config.at("transforms")), file)};
}

}  // namespace

std::optional<Preprocessing> Preprocessing::in_config(const fs::path& file) {
  Json config = read_json_object(file);
  const Json::json_pointer crop_mode("/pretrained_cfg/crop_mode");
  if (config.contains(crop_mode) && config[crop_mode] != "center" && config[crop_mode] != "squash") {
    throw InputError("{}: pretrained_cfg/crop_mode must be center or squash; got {:.100}. Choose another model",
                     file.string(), dump(config[crop_mode]));
  }
  try {
    if (config.contains("pretrained_cfg")) config = from_timm(config["pretrained_cfg"]);
  } catch (const Json::exception&) {
    throw InputError("{}: pretrained_cfg needs input_size, mean and std; or give data.transforms.train", file.string());
  }
  if (!config.contains("train_size") || !config.contains("transforms")) return std::nullopt;
  return preprocessing_in(config, file);
}

Preprocessing Preprocessing::in_image_processor(const fs::path& file) {
  constexpr auto kRemedy = "give data.transforms.train yourself";
  const Json settings = without_crop_share(read_json_object(file));
  const Json supported = {{"do_resize", {true}},
                          {"do_rescale", {true}},
                          {"rescale_factor", {1.0 / 255}},
                          {"resample", {kPillowBilinear, kPillowBicubic}},
                          {"crop_pct", {nullptr}}};
  for (const auto& [key, values] : supported.items()) {
    const Json given = settings.value(key, Json());
    if (!given.is_null() && std::ranges::count(values.get_ref<const Json::array_t&>(), given) == 0)
      throw InputError("{}: {} must be one of {}; got {:.100}. Otherwise {}", file.string(), key, dump(values),
                       dump(given), kRemedy);
  }
  // Where a setting is missing or a size is one number, this reads the file as ViT's processor does. Others differ
  // there.
  const std::string type =
      dump(settings.value("image_processor_type", settings.value("feature_extractor_type", Json("ViT"))));
  const bool is_explicit = settings.value("size", Json()).is_object() && settings.contains("resample") &&
                           settings.contains("do_center_crop");
  if (!type.starts_with("\"ViT") && !is_explicit) {
    throw InputError(
        "{}: Stoker does not know the defaults of {:.100}. State resample and do_center_crop, and write size as an "
        "object; or {}",
        file.string(), type, kRemedy);
  }
  try {
    return preprocessing_in(from_image_processor(settings), file);
  } catch (const Json::exception&) {
    throw InputError("{} needs a size or crop_size with a height and a width, image_mean and image_std; or {}",
                     file.string(), kRemedy);
  }
}

Json image_processor_config(const Json& transforms, const ImageSchema& images) {
  Json config = {{"image_processor_type", "ViTImageProcessor"},
                 {"do_resize", true},
                 {"size", to_size_object({images.source_size.height, images.source_size.width}, false)},
                 {"resample", kPillowBilinear},
                 {"do_rescale", true},
                 {"do_normalize", false},
                 {"do_convert_rgb", images.channels == 3}};
  auto step = transforms.begin();
  const auto take = [&](const char* type) {
    return step != transforms.end() && step->at("type") == type ? *step++ : Json();
  };
  // A crop that keeps the whole image changes nothing. Evaluation has one if training starts with a padded crop.
  const auto crops_nothing = [&](const Json& first) {
    return first.at("type") == CenterCrop::kName &&
           to_size_object(first.at("size"), /*is_shorter_side=*/false) == config["size"];
  };
  if (step != transforms.end() && crops_nothing(*step)) ++step;
  if (const Json resize = take(Resize::kName); !resize.is_null()) {
    config["size"] = to_size_object(resize.at("size"), /*is_shorter_side=*/true);
    if (resize.at("interpolation") == "bicubic") config["resample"] = kPillowBicubic;
  }
  if (const Json crop = take(CenterCrop::kName); !crop.is_null()) {
    // ViT's own processor has no crop.
    config.update({{"image_processor_type", "BitImageProcessor"},
                   {"do_center_crop", true},
                   {"crop_size", to_size_object(crop.at("size"), /*is_shorter_side=*/false)}});
  } else {
    config["size"] = to_size_object({images.eval_size.height, images.eval_size.width}, /*is_shorter_side=*/false);
  }
  if (const Json normalize = take(Normalize::kName); !normalize.is_null()) {
    config["do_normalize"] = true;
    for (const auto& [ours, theirs] : {std::pair{"mean", "image_mean"}, {"std", "image_std"}}) {
      const Json& values = normalize.at(ours);
      for (size_t i = 0; std::cmp_less(i, images.channels); ++i)
        config[theirs].push_back((values.size() == 1 ? values.front() : values.at(i)).get<double>());
    }
  }
  return step == transforms.end() ? config : Json();
}

Value Preprocessing::applied_to(const Value& usual) const {
  Value train = usual;
  std::erase_if(train.items, [](const Value& step) { return has_type(step, Normalize::kName); });
  const auto is_crop = [](const Value& step) { return has_type(step, RandomResizedCrop::kName); };
  const bool takes_any_size = std::ranges::any_of(train.items, is_crop);
  if (!takes_any_size) std::erase_if(train.items, [](const Value& step) { return has_type(step, Resize::kName); });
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
