#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/formats/images/colour.h"

namespace stoker {

inline constexpr int64_t kMaxImageFileBytes = 1'000'000'000;
inline constexpr int64_t kMaxImagePixels = 250'000'000;

/// Decoded pixels as [height, width, 3], in RGB order. Only one of `rgb` and `rgb16` is filled.
struct Picture {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> rgb;
  std::vector<uint16_t> rgb16;  ///< This is used for a file with more than 8 bits in each channel.
};

struct ImageCodec;

/// The supported image formats, as text for messages.
inline constexpr auto kImageFormats = "JPEG, PNG, WebP, BMP or TIFF";

/// An image file in one of `kImageFormats`, which is detected from its content. Every colour type is decoded to RGB,
/// and the EXIF orientation is applied. A failure throws an `InputError` that starts with the file's name.
class ImageFile {
 public:
  /// The number of leading bytes that `recognizes` needs.
  static constexpr size_t kSignatureBytes = 18;
  static bool recognizes(std::string_view start);

  /// Reads the header. `bytes` must outlive this object. Transparent pixels are blended with `background`; without one,
  /// the alpha channel is dropped.
  ImageFile(std::string_view bytes, std::string name, std::optional<Colour> background = Colour());

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }

  /// Decodes the pixels. With `shrink` above 1, the result may be scaled down by up to that factor, which makes a JPEG
  /// far faster to decode.
  Picture decode(double shrink = 1) const;

 private:
  std::string_view bytes_;
  std::string name_;
  const ImageCodec* codec_;
  std::optional<Colour> background_;
  int64_t height_ = 0;
  int64_t width_ = 0;
  int orientation_ = 1;
};

}  // namespace stoker
