#include "stoker/data/images/picture_reader.h"

#include "stoker/data/images/adjustments.h"
#include "stoker/data/images/resample.h"
#include "stoker/data/images/transforms.h"

namespace stoker {

TransformList for_any_size(TransformList transforms, Size usual) {
  if (transforms.empty() || !transforms.front().build({})->as_view(usual, Random(0)))
    transforms.insert(transforms.begin(), Resize({usual.height, usual.width}));
  return transforms;
}

PictureReader::PictureReader(const ImageSchema& schema, TransformList transforms)
    : background_(schema.background),
      pipeline_("eval", for_any_size(std::move(transforms), schema.source_size), schema.channels,
                {schema.source_size}) {}

at::Tensor PictureReader::read(const fs::path& path) const {
  const std::string bytes = read_file(path, kMaxImageFileBytes);
  const ImageFile file(bytes, path.string(), background_);
  Image image;
  const auto draw = [&](const View& view) {
    render(file, view, image);
    if (pipeline_.channels() == 1) to_grey(image);
  };
  try {
    pipeline_.apply({file.height(), file.width()}, draw, image, {0, Random(0)});
  } catch (const UnfitImage& error) {
    throw UnfitImage("{} {}", path.string(), error.what());
  }
  std::vector<float> no_shares;
  pipeline_.mix(image, no_shares, [](Random /*random*/, Image& /*partner*/) { return std::nullopt; }, {0, Random(0)});
  return at::tensor(image.values).view({1, image.size.height, image.size.width, image.channels}).permute({0, 3, 1, 2});
}

}  // namespace stoker
