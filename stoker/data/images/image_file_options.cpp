#include "stoker/data/images/image_file_options.h"

#include <cmath>
#include <ranges>

#include "stoker/data/images/transforms.h"

namespace stoker {
namespace {

/// Sets the size of `step` if it is a `Crop`, and returns the size that it had.
template <class Crop>
std::optional<Size> resize_crop(Choice<Transform>& step, Size size) {
  if (step.name() != Crop::kName) return std::nullopt;
  Crop crop = dynamic_cast<const Crop&>(*step.build({}));
  const Size before = std::exchange(crop.size, size);
  if (before != size) step = crop;
  return before;
}

/// Makes `steps` end at `size`. A resize that comes before a crop keeps its proportion to that crop.
void give_size(TransformList& steps, Size size) {
  std::optional<Size> cropped;
  for (Choice<Transform>& step : std::views::reverse(steps)) {
    for (const auto resize : {resize_crop<CenterCrop>, resize_crop<RandomCrop>, resize_crop<RandomResizedCrop>}) {
      if (!cropped) cropped = resize(step, size);
    }
    if (step.name() != Resize::kName) continue;
    Resize resize = dynamic_cast<const Resize&>(*step.build({}));
    const auto scaled = [](int64_t side, int64_t to, int64_t from) { return (side * to + from / 2) / from; };
    if (!cropped) {
      resize.size = {size.height, size.width};
    } else if (resize.size.size() == 1) {
      resize.size = {
          scaled(resize.size[0], std::max(size.height, size.width), std::max(cropped->height, cropped->width))};
    } else {
      resize.size = {scaled(resize.size[0], size.height, cropped->height),
                     scaled(resize.size[1], size.width, cropped->width)};
    }
    step = resize;
    return;
  }
  if (!cropped) steps.insert(steps.begin(), Resize({size.height, size.width}));
}

}  // namespace

void ImageFileOptions::describe(Fields& fields) {
  fields
      .add("image_size", image_size,
           "The size that the model gets its images in, such as 128 or [96, 160]. It replaces the sizes in the "
           "transforms. auto keeps those")
      .or_word("auto");
  fields.add("transforms", transforms, "");
  fields.add("background", background, "The colour that shows through transparent pixels");
  fields.add("skip_unreadable", skip_unreadable, "Skip and count damaged image files instead of stopping the run")
      .may_change();
  fields
      .add("cache", cache,
           "Cache decoded images in memory, shrunk so that their short side is at most this many pixels; none turns "
           "this off")
      .or_word("none")
      .at_least(1)
      .at_most(kMaxImageSide);
}

void ImageFileOptions::complete() {
  if (!image_size) return;
  give_size(transforms.train, *image_size);
  if (transforms.eval) give_size(*transforms.eval, *image_size);
}

}  // namespace stoker
