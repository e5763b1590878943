#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

inline constexpr int64_t kMaxImageFileBytes = 1'000'000'000;
inline constexpr int64_t kMaxImagePixels = 250'000'000;

/// Row by row, three bytes a pixel.
struct Picture {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> rgb;
};

struct ImageCodec;

/// A JPEG, PNG, WebP or BMP file, told apart by its content. Whatever its colour type, it gives RGB, without any alpha,
/// and turned as its EXIF orientation says. A failure is an `InputError` that starts with the name.
class ImageFile {
 public:
  /// Enough for `recognizes`.
  static constexpr size_t kSignatureBytes = 18;
  static bool recognizes(std::string_view start);

  /// Reads the header. The bytes must outlive this.
  ImageFile(std::string_view bytes, std::string name);

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }

  /// With `shrink` above 1, the picture may come up to that many times smaller, which a JPEG does far faster.
  Picture decode(double shrink = 1) const;

 private:
  std::string_view bytes_;
  std::string name_;
  const ImageCodec* codec_;
  int64_t height_ = 0;
  int64_t width_ = 0;
  int orientation_ = 1;
};

}  // namespace stoker
