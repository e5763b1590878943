#include "stoker/data/images/image.h"

#include <algorithm>

namespace stoker {

std::string Size::str() const { return fmt::format("{}×{}", height, width); }

void Codec<Size>::read(const Source& source, const Registry& registry, Size& target) {
  std::vector<int64_t> sides;
  Codec<std::vector<int64_t>>::read(source, registry, sides);
  if (sides.empty() || sides.size() > 2) detail::fail_expected(source, expected());
  if (std::ranges::min(sides) < 1 || std::ranges::max(sides) > kMaxImageSide) {
    detail::fail_expected(source, fmt::format("from 1 to {}", kMaxImageSide));
  }
  target = {sides.front(), sides.back()};
}

Value Codec<Size>::write(const Size& size, Selection selection) {
  if (size.height == size.width) return Codec<int64_t>::write(size.height, selection);
  return Codec<std::vector<int64_t>>::write({size.height, size.width}, selection);
}

void Image::reshape(int64_t new_channels, Size new_size) {
  channels = new_channels;
  size = new_size;
  values.resize(static_cast<size_t>(channels * size.area()));
}

Json ImageSchema::json() const {
  return {{"kind", "images"},
          {"channels", channels},
          {"train_size", {train_size.height, train_size.width}},
          {"eval_size", {eval_size.height, eval_size.width}},
          {"classes", classes},
          {"class_counts", class_counts},
          {"source_size", {source_size.height, source_size.width}},
          {"background", background ? Json(background->rgb) : Json()}};
}

ImageSchema ImageSchema::from(const Json& schema) {
  if (!is_kind_of(schema)) {
    throw OptionError("type", "needs labelled images, which the recipe's data does not give; see `stoker list data`");
  }
  const Json background = schema.value("background", Json());
  const auto size = [&](const char* key) { return Size{schema.at(key).at(0), schema.at(key).at(1)}; };
  return {schema.at("channels"),
          size("train_size"),
          size("eval_size"),
          schema.at("classes"),
          schema.at("class_counts"),
          size("source_size"),
          background.is_null() ? std::nullopt : std::optional(Colour{background})};
}

}  // namespace stoker
