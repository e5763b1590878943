#pragma once

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/formats/images/image_file.h"

namespace stoker {

/// An image's size as it is stored, before its EXIF orientation is applied, and its EXIF data.
struct ImageHeader {
  int64_t height = 0;
  int64_t width = 0;
  std::string_view exif;
};

/// The functions that read one image format. They throw an `InputError` that gives the problem but no file name.
struct ImageCodec {
  const char* name;
  bool (*recognizes)(std::string_view start);
  ImageHeader (*read_header)(std::string_view bytes);
  /// Decodes the pixels. A picture with transparency gets alpha as a fourth channel, which is not premultiplied.
  Picture (*decode)(std::string_view bytes, double shrink);
};

extern const ImageCodec kJpegCodec;
extern const ImageCodec kPngCodec;
extern const ImageCodec kWebpCodec;
extern const ImageCodec kBmpCodec;
extern const ImageCodec kTiffCodec;

/// Reads unsigned integers of up to four bytes. A read out of bounds is safe, and gives 0 or an empty view.
struct Numbers {
  std::string_view bytes;
  bool big_endian = false;

  std::string_view part(int64_t offset, int64_t size) const {
    return offset < 0 || size < 0 || offset > std::ssize(bytes)
               ? std::string_view()
               : bytes.substr(static_cast<size_t>(offset), static_cast<size_t>(size));
  }

  int64_t at(int64_t offset, int64_t size) const {
    const std::string_view digits = part(offset, size);
    int64_t number = 0;
    for (size_t i = 0; i < digits.size(); ++i)
      number = number << 8 | static_cast<uint8_t>(digits[big_endian ? i : digits.size() - 1 - i]);
    return number;
  }
};

/// Converts four-channel pixels to three channels in place. Each new value is `convert(pixel, channel)`.
template <class Value, class Convert>
void drop_fourth_channel(std::vector<Value>& values, const Convert& convert) {
  const size_t pixels = values.size() / 4;
  for (size_t i = 0; i < pixels; ++i) {
    for (size_t c = 0; c < 3; ++c) values[3 * i + c] = static_cast<Value>(convert(&values[4 * i], c));
  }
  values.resize(3 * pixels);
}

inline Picture blank_picture(int64_t height, int64_t width, int64_t channels = 3) {
  return {height, width, std::vector<uint8_t>(static_cast<size_t>(height * width * channels))};
}

}  // namespace stoker
