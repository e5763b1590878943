#include <webp/decode.h>

#include "stoker/formats/images/codec.h"

namespace stoker {
namespace {

const uint8_t* data_of(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

bool is_webp(std::string_view start) { return start.starts_with("RIFF") && Numbers{start}.part(8, 4) == "WEBP"; }

ImageHeader read_webp_header(std::string_view bytes) {
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data_of(bytes), bytes.size(), &features) != VP8_STATUS_OK)
    throw InputError("its header is damaged");
  if (features.has_animation != 0) throw InputError("it is an animation");
  ImageHeader header{features.height, features.width};
  const Numbers file{bytes};
  for (int64_t chunk = 12; chunk < std::ssize(bytes); chunk += 8 + (file.at(chunk + 4, 4) + 1) / 2 * 2) {
    if (file.part(chunk, 4) == "EXIF") header.exif = file.part(chunk + 8, file.at(chunk + 4, 4));
  }
  return header;
}

Picture decode_webp(std::string_view bytes, double /*shrink*/) {
  WebPBitstreamFeatures features{};
  WebPGetFeatures(data_of(bytes), bytes.size(), &features);
  const int channels = features.has_alpha != 0 ? 4 : 3;
  Picture picture = blank_picture(features.height, features.width, channels);
  const auto decode_into = channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode_into(data_of(bytes), bytes.size(), picture.rgb.data(), picture.rgb.size(), channels * features.width) ==
      nullptr)
    throw InputError("it is damaged or cut short");
  return picture;
}

}  // namespace

const ImageCodec kWebpCodec{"WebP", is_webp, read_webp_header, decode_webp};

}  // namespace stoker
