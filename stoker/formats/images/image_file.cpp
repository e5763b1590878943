#include "stoker/formats/images/image_file.h"

#include <algorithm>
#include <limits>

#include "stoker/base/text.h"
#include "stoker/formats/images/codec.h"

namespace stoker {
namespace {

const ImageCodec* codec_for(std::string_view bytes) {
  for (const ImageCodec* codec : {&kJpegCodec, &kPngCodec, &kWebpCodec, &kBmpCodec, &kTiffCodec}) {
    if (codec->recognizes(bytes)) return codec;
  }
  return nullptr;
}

/// Returns the EXIF orientation, from 1 to 8. EXIF data is a small TIFF file. It is often broken, and then gives 1.
int orientation_in(std::string_view exif) {
  constexpr int64_t kOrientationTag = 0x112;
  if (exif.starts_with("Exif")) exif.remove_prefix(std::min<size_t>(6, exif.size()));
  const Numbers tiff{exif, exif.starts_with("MM")};
  const int64_t directory = tiff.at(4, 4);
  for (int64_t i = 0; i < tiff.at(directory, 2); ++i) {
    const int64_t entry = directory + 2 + 12 * i;
    const int64_t value = tiff.at(entry + 8, 2);
    if (tiff.at(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

bool swaps_sides(int orientation) { return orientation >= 5; }

/// Applies an EXIF orientation. `height` and `width` are the stored size, before rotation.
template <class Value>
void apply_orientation(std::vector<Value>& rgb, int64_t height, int64_t width, int orientation) {
  if (orientation == 1) return;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const Value* corner = rgb.data() + 3 * ((from_bottom ? height - 1 : 0) * width + (from_right ? width - 1 : 0));
  int64_t across = from_right ? -3 : 3;
  int64_t down = (from_bottom ? -3 : 3) * width;
  if (swaps_sides(orientation)) {
    std::swap(across, down);
    std::swap(height, width);
  }
  std::vector<Value> upright(rgb.size());
  Value* out = upright.data();
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) out = std::copy_n(corner + row * down + column * across, 3, out);
  }
  rgb = std::move(upright);
}

/// Converts RGBA to RGB in place.
template <class Value>
void blend_with(const std::optional<Colour>& background, std::vector<Value>& rgba) {
  constexpr uint64_t kFull = std::numeric_limits<Value>::max();
  drop_fourth_channel(rgba, [&](const Value* pixel, size_t c) -> uint64_t {
    if (!background) return pixel[c];
    const uint64_t alpha = pixel[3];
    return (pixel[c] * alpha + background->rgb[c] * (kFull / 255) * (kFull - alpha) + kFull / 2) / kFull;
  });
}

template <class Function>
auto with_file_name_in_errors(const std::string& name, const ImageCodec& codec, const Function& function) {
  try {
    return function();
  } catch (const InputError& error) {
    throw InputError("{} cannot be read as {}: {}", name, codec.name, error.what());
  }
}

}  // namespace

bool ImageFile::recognizes(std::string_view start) { return codec_for(start) != nullptr; }

ImageFile::ImageFile(std::string_view bytes, std::string name, std::optional<Colour> background)
    : bytes_(bytes), name_(std::move(name)), codec_(codec_for(bytes)), background_(background) {
  if (codec_ == nullptr)
    throw InputError("{} is {}", name_, bytes.empty() ? "empty" : fmt::format("no {} image", kImageFormats));
  const ImageHeader header = with_file_name_in_errors(name_, *codec_, [&] { return codec_->read_header(bytes); });
  if (header.height < 1 || header.width < 1 || header.height > kMaxImagePixels / header.width) {
    throw InputError("{} claims {}×{} pixels, and an image may have from 1 to {}", name_, header.height, header.width,
                     format_count(kMaxImagePixels));
  }
  orientation_ = orientation_in(header.exif);
  height_ = swaps_sides(orientation_) ? header.width : header.height;
  width_ = swaps_sides(orientation_) ? header.height : header.width;
}

Picture ImageFile::decode(double shrink) const {
  Picture picture = with_file_name_in_errors(name_, *codec_, [&] { return codec_->decode(bytes_, shrink); });
  const auto finish = [&](auto& values) {
    if (std::ssize(values) == 4 * picture.height * picture.width) blend_with(background_, values);
    apply_orientation(values, picture.height, picture.width, orientation_);
  };
  picture.rgb16.empty() ? finish(picture.rgb) : finish(picture.rgb16);
  if (swaps_sides(orientation_)) std::swap(picture.height, picture.width);
  return picture;
}

}  // namespace stoker
