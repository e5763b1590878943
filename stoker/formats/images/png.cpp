#include <png.h>

#include "stoker/formats/images/codec.h"

namespace stoker {
namespace {

ImageHeader read_png_header(std::string_view bytes) {
  const Numbers file{bytes, /*big_endian=*/true};
  if (file.part(12, 4) != "IHDR") throw InputError("it has no header");
  ImageHeader header{file.at(20, 4), file.at(16, 4)};
  for (int64_t chunk = 8; chunk < std::ssize(bytes); chunk += 12 + file.at(chunk, 4)) {
    if (file.part(chunk + 4, 4) == "eXIf") header.exif = file.part(chunk + 8, file.at(chunk, 4));
  }
  return header;
}

/// Decodes a PNG. Colour profiles and gamma are ignored, as they are by the tools that most weights were trained with.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes) : rest_(bytes) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, &rest_, [](png_structp png, png_bytep out, size_t count) {
      auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (count > rest.size()) png_error(png, "it is cut short");
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), count));
    });
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode() const {
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_swap(png_);  // 16-bit values are stored big-endian.
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    Picture picture{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    const auto read_rows = [&](auto& values) {
      const int64_t row_size = picture.width * png_get_channels(png_, info_);
      values.resize(static_cast<size_t>(picture.height * row_size));
      for (int64_t i = 0; i < passes * picture.height; ++i)
        png_read_row(png_, reinterpret_cast<png_bytep>(values.data() + i % picture.height * row_size), nullptr);
    };
    png_get_bit_depth(png_, info_) == 16 ? read_rows(picture.rgb16) : read_rows(picture.rgb);
    return picture;
  }

 private:
  std::string_view rest_;
  // libpng requires only that the error handler never return. Its stack frames own nothing, so an exception may pass
  // through them.
  png_structp png_ = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, png_const_charp problem) { throw InputError("{}", problem); },
      [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

bool is_png(std::string_view start) { return start.starts_with("\x89PNG\r\n\x1a\n"); }

Picture decode_png(std::string_view bytes, double /*shrink*/) { return PngDecoder(bytes).decode(); }

}  // namespace

const ImageCodec kPngCodec{"PNG", is_png, read_png_header, decode_png};

}  // namespace stoker
