// Decodes Windows bitmaps without run-length coding. The libraries that read these are far larger than this code.
#include <array>

#include "stoker/formats/images/codec.h"

namespace stoker {
namespace {

constexpr int64_t kBmpInfoOffset = 14;  // The offset of the second header, which starts with its own size.

bool is_bmp(std::string_view start) {
  constexpr std::array kInfoSizes{40, 52, 56, 108, 124};
  return start.starts_with("BM") && std::ranges::count(kInfoSizes, Numbers{start}.at(kBmpInfoOffset, 4)) == 1;
}

struct Bitmap {
  explicit Bitmap(std::string_view bytes) : file{bytes} {}

  Numbers file;
  int64_t start = file.at(10, 4);
  int64_t width = static_cast<int32_t>(file.at(18, 4));
  int64_t rows_upward = static_cast<int32_t>(file.at(22, 4));
  int64_t height = std::abs(rows_upward);
  int64_t bits = file.at(28, 2);
  int64_t coding = file.at(30, 4);
  int64_t row_bytes = (width * bits + 31) / 32 * 4;
  int64_t palette = kBmpInfoOffset + file.at(kBmpInfoOffset, 4);

  bool has_masks() const { return coding == 3; }
  /// Only the longer headers have a fourth mask.
  bool has_alpha() const { return has_masks() && file.at(kBmpInfoOffset, 4) >= 56 && mask(3) != 0; }

  /// Returns the bits that hold a channel within a pixel or a palette entry.
  uint32_t mask(int64_t channel) const {
    if (has_masks()) return static_cast<uint32_t>(file.at(54 + 4 * channel, 4));
    return bits == 16 ? 0x7c00U >> (5 * channel) : 0xff0000U >> (8 * channel);
  }

  uint32_t pixel(int64_t row, int64_t column) const {
    const int64_t place = start + (rows_upward > 0 ? height - 1 - row : row) * row_bytes + column * bits / 8;
    if (bits > 8) return static_cast<uint32_t>(file.at(place, bits / 8));
    const int64_t index = file.at(place, 1) >> (8 - bits - column * bits % 8) & ((1 << bits) - 1);
    return static_cast<uint32_t>(file.at(palette + 4 * index, 3));
  }
};

ImageHeader read_bmp_header(std::string_view bytes) {
  const Bitmap bitmap(bytes);
  if (bitmap.coding != 0 && !bitmap.has_masks()) throw InputError("it is compressed; save it as PNG");
  if (std::ranges::count(std::array{1, 4, 8, 16, 24, 32}, bitmap.bits) == 0)
    throw InputError("it claims {} bits a pixel", bitmap.bits);
  if (bitmap.width > 0 && (std::ssize(bytes) - bitmap.start) / bitmap.row_bytes < bitmap.height)
    throw InputError("it is cut short");
  return {bitmap.height, bitmap.width};
}

Picture decode_bmp(std::string_view bytes, double /*shrink*/) {
  const Bitmap bitmap(bytes);
  std::vector masks{bitmap.mask(0), bitmap.mask(1), bitmap.mask(2)};
  if (bitmap.has_alpha()) masks.push_back(bitmap.mask(3));
  Picture picture = blank_picture(bitmap.height, bitmap.width, std::ssize(masks));
  auto out = picture.rgb.begin();
  for (int64_t i = 0; i < bitmap.height * bitmap.width; ++i) {
    const uint64_t pixel = bitmap.pixel(i / bitmap.width, i % bitmap.width);
    for (const uint32_t mask : masks) *out++ = mask == 0 ? 0 : static_cast<uint8_t>((pixel & mask) * 255 / mask);
  }
  return picture;
}

}  // namespace

const ImageCodec kBmpCodec{"BMP", is_bmp, read_bmp_header, decode_bmp};

}  // namespace stoker
