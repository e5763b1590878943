#pragma once

#include <stoker/stoker.h>

/// A custom data set of images. For samples that are not images, return `stoker::OwnData{...}.build(context)`.
struct Bands {
  using Kind = stoker::DataSource;
  static constexpr auto kName = "bands";
  static constexpr auto kHelp = "Grey 8×8 images with a horizontal band in one of four positions";

  stoker::SplitOptions splits;
  stoker::TransformOptions transforms;

  void describe(stoker::Fields& fields) {
    splits.describe(fields);
    fields.add("transforms", transforms, "");
  }

  std::unique_ptr<stoker::DataSource> build(const stoker::DataSource::Context& context) const {
    stoker::ImageRecords records{.channels = 1, .size = {8, 8}, .classes = {"top", "high", "low", "bottom"}};
    for (int64_t i = 0; i < 400; ++i) {
      std::string pixels(64, '\0');
      pixels.replace(static_cast<size_t>(i % 4 * 16), 16, 16, static_cast<char>(128 + i / 4));
      const auto& kept = records.files.emplace_back(std::make_shared<std::string>(pixels));
      (i < 320 ? records.train : records.test).push_back({i % 4, *kept});
    }
    return stoker::make_image_source(std::move(records), splits, transforms, context);
  }
};
