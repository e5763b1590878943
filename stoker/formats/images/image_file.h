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

/// Decoded pixels, row by row, with red, green and blue together. One of the two vectors is empty.
struct Picture {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> rgb;
  std::vector<uint16_t> rgb16;  ///< For a file with more than 8 bits in each channel.
};

struct ImageCodec;

/// For messages.
inline constexpr auto kImageFormats = "JPEG, PNG, WebP, BMP or TIFF";

/// A file in one of those formats, told apart by its content. Whatever its colour type, it gives RGB, turned as its
/// EXIF orientation says. A failure is an `InputError` that starts with the name.
class ImageFile {
 public:
  /// Enough for `recognizes`.
  static constexpr size_t kSignatureBytes = 18;
  static bool recognizes(std::string_view start);

  /// Reads the header. The bytes must outlive this. Transparent pixels are blended with `background`; without one, the
  /// alpha channel is dropped.
  ImageFile(std::string_view bytes, std::string name, std::optional<Colour> background = Colour());

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }

  /// With `shrink` above 1, the picture may come up to that many times smaller, which a JPEG does far faster.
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
