#include <turbojpeg.h>

#include <memory>

#include "stoker/formats/images/codec.h"

namespace stoker {
namespace {

class JpegDecoder {
 public:
  explicit JpegDecoder(std::string_view bytes)
      : data_(reinterpret_cast<const uint8_t*>(bytes.data())), size_(bytes.size()) {
    if (!handle_) throw std::bad_alloc();
    tj3Set(handle_.get(), TJPARAM_SCANLIMIT, 500);  // A crafted progressive file could take hours to decode.
    check(tj3DecompressHeader(handle_.get(), data_, size_));
  }

  int get(TJPARAM parameter) const { return tj3Get(handle_.get(), parameter); }

  Picture decode(int denominator) const {
    const tjscalingfactor scale{1, get(TJPARAM_LOSSLESS) == 1 ? 1 : denominator};
    check(tj3SetScalingFactor(handle_.get(), scale));
    const bool is_cmyk = get(TJPARAM_COLORSPACE) == TJCS_CMYK || get(TJPARAM_COLORSPACE) == TJCS_YCCK;
    Picture picture = blank_picture(TJSCALED(get(TJPARAM_JPEGHEIGHT), scale), TJSCALED(get(TJPARAM_JPEGWIDTH), scale),
                                    is_cmyk ? 4 : 3);
    check(tj3Decompress8(handle_.get(), data_, size_, picture.rgb.data(), 0, is_cmyk ? TJPF_CMYK : TJPF_RGB));
    // CMYK values are stored inverted, following Photoshop's convention.
    if (is_cmyk)
      drop_fourth_channel(picture.rgb, [](const uint8_t* inks, size_t c) { return (inks[c] * inks[3] + 127) / 255; });
    return picture;
  }

 private:
  /// Throws only for fatal errors. Many valid files cause a warning about stray bytes between their segments.
  void check(int status) const {
    if (status != 0 && tj3GetErrorCode(handle_.get()) == TJERR_FATAL)
      throw InputError("{}", tj3GetErrorStr(handle_.get()));
  }

  std::unique_ptr<void, void (*)(tjhandle)> handle_{tj3Init(TJINIT_DECOMPRESS), tj3Destroy};
  const uint8_t* data_;
  size_t size_;
};

ImageHeader read_jpeg_header(std::string_view bytes) {
  constexpr int64_t kApp1 = 0xffe1;
  constexpr int64_t kStartOfScan = 0xffda;
  const Numbers file{bytes, /*big_endian=*/true};
  ImageHeader header;
  int64_t offset = 2;
  while (offset < std::ssize(bytes) && file.at(offset, 2) != kStartOfScan) {
    const int64_t marker = file.at(offset, 2);
    const bool is_segment = marker > 0xff00 && marker < 0xffff;
    const std::string_view content = file.part(offset + 4, file.at(offset + 2, 2) - 2);
    if (marker == kApp1 && content.starts_with("Exif") && header.exif.empty()) header.exif = content;
    offset += is_segment ? 2 + file.at(offset + 2, 2) : 1;
  }
  // Refuse a file without an end-of-image marker, because the library would fill the missing part with grey.
  if (file.part(offset, std::ssize(bytes)).rfind("\xff\xd9") == std::string_view::npos)
    throw InputError("it is cut short");

  const JpegDecoder decoder(bytes);
  header.height = decoder.get(TJPARAM_JPEGHEIGHT);
  header.width = decoder.get(TJPARAM_JPEGWIDTH);
  return header;
}

Picture decode_jpeg(std::string_view bytes, double shrink) {
  int denominator = 8;  // Only powers of two have fast code.
  while (denominator > 1 && denominator > shrink) denominator /= 2;
  return JpegDecoder(bytes).decode(denominator);
}

}  // namespace

const ImageCodec kJpegCodec{"JPEG", [](std::string_view start) { return start.starts_with("\xff\xd8\xff"); },
                            read_jpeg_header, decode_jpeg};

}  // namespace stoker
