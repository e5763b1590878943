// Decodes the first page of a TIFF file with libtiff.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>

#include "stoker/formats/images/codec.h"

namespace stoker {
namespace {

/// The size limit for a single libtiff allocation, and for a strip or tile.
constexpr int64_t kMaxTiffBlockBytes = 2'000'000'000;

/// An open TIFF file in memory.
class Tiff {
 public:
  explicit Tiff(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxTiffBlockBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, &warning_);
    const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) -> toff_t { return static_cast<Tiff*>(self)->bytes_.size(); };
    handle_.reset(TIFFClientOpenExt("", "rm", this, read, write, seek, close, size, nullptr, nullptr, options.get()));
    check(handle_ != nullptr);
  }
  Tiff(const Tiff&) = delete;
  Tiff& operator=(const Tiff&) = delete;
  ~Tiff() = default;

  TIFF* get() const { return handle_.get(); }
  int64_t height() const { return field<uint32_t>(TIFFTAG_IMAGELENGTH); }
  int64_t width() const { return field<uint32_t>(TIFFTAG_IMAGEWIDTH); }

  template <class Type = uint16_t>
  int64_t field(uint32_t tag) const {
    Type value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  /// Returns `EXTRASAMPLE_ASSOCALPHA` for premultiplied alpha, `EXTRASAMPLE_UNASSALPHA` for straight alpha, or else 0.
  int alpha_kind() const {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 ? kinds[0] : 0;
  }

  void check(bool succeeded) const {
    if (!succeeded) throw InputError("it is damaged or of an unusual kind ({})", error_.data());
  }

 private:
  using Message = std::array<char, 200>;

  static int keep_message(TIFF* /*file*/, void* message, const char* /*module*/, const char* format, va_list values) {
    std::vsnprintf(static_cast<Message*>(message)->data(), sizeof(Message), format, values);
    return 1;  // It is handled, so libtiff prints nothing.
  }

  static tmsize_t read(thandle_t handle, void* buffer, tmsize_t count) {
    Tiff& self = *static_cast<Tiff*>(handle);
    if (self.offset_ > self.bytes_.size()) return 0;
    const size_t copied = self.bytes_.copy(static_cast<char*>(buffer), static_cast<size_t>(count), self.offset_);
    self.offset_ += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    Tiff& self = *static_cast<Tiff*>(handle);
    if (whence != SEEK_SET) offset += whence == SEEK_CUR ? self.offset_ : self.bytes_.size();
    return self.offset_ = offset;
  }

  std::string_view bytes_;
  size_t offset_ = 0;
  Message error_{};
  Message warning_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> handle_{nullptr, TIFFClose};
};

/// Undoes the multiplication of colours by alpha.
template <class Value>
void divide_by_alpha(std::vector<Value>& rgba) {
  constexpr uint64_t kFull = std::numeric_limits<Value>::max();
  for (size_t i = 0; i < rgba.size(); ++i) {
    const uint64_t alpha = rgba[i | 3];
    if (i % 4 != 3 && alpha != 0) rgba[i] = static_cast<Value>(std::min(kFull, (rgba[i] * kFull + alpha / 2) / alpha));
  }
}

/// libtiff converts every colour type of up to 8 bits itself.
Picture decode_8_bits(const Tiff& tiff) {
  Picture picture = blank_picture(tiff.height(), tiff.width(), 4);
  const auto as_stored = static_cast<int>(tiff.field(TIFFTAG_ORIENTATION));  // `ImageFile` applies the orientation.
  tiff.check(TIFFReadRGBAImageOriented(tiff.get(), static_cast<uint32_t>(picture.width),
                                       static_cast<uint32_t>(picture.height),
                                       reinterpret_cast<uint32_t*>(picture.rgb.data()), as_stored, /*stop=*/1) == 1);
  // libtiff premultiplies RGB values by alpha, but not grey levels.
  if (tiff.field(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_RGB || tiff.alpha_kind() == EXTRASAMPLE_ASSOCALPHA)
    divide_by_alpha(picture.rgb);
  return picture;
}

/// Reads grey or RGB of 16-bit integers or 32-bit floats, from strips or tiles.
class HighBitDepthDecoder {
 public:
  explicit HighBitDepthDecoder(const Tiff& tiff) : tiff_(tiff) {
    const int64_t format = tiff.field(TIFFTAG_SAMPLEFORMAT);
    const bool is_known = is_float_ ? bits_ == 32 : bits_ == 16 && format == SAMPLEFORMAT_UINT;
    if (!is_known || photometric_ > PHOTOMETRIC_RGB || samples_ < used_samples_) {
      throw InputError(
          "its {} channels of {} bits are not unsigned 8-bit or 16-bit grey or RGB; convert it to one of those",
          samples_, bits_);
    }
    const int64_t bytes = is_tiled_ ? TIFFTileSize(tiff.get()) : TIFFStripSize(tiff.get());
    tiff.check(block_height_ > 0 && block_width_ > 0 && bytes > 0 && bytes <= kMaxTiffBlockBytes &&
               bytes / (bits_ / 8) / block_height_ / block_width_ >= stride_);
    block_.resize(static_cast<size_t>(bytes));
    picture_.rgb16.resize(static_cast<size_t>(picture_.height * picture_.width * channels_));
  }

  Picture decode() {
    for (int64_t top = 0; top < picture_.height; top += block_height_) {
      for (int64_t left = 0; left < picture_.width; left += block_width_) {
        for (int64_t sample = 0; sample < used_samples_; ++sample) {
          if (sample == 0 || is_planar_) read_block(top, left, sample);
          copy_sample(top, left, sample);
        }
      }
    }
    if (tiff_.alpha_kind() == EXTRASAMPLE_ASSOCALPHA) divide_by_alpha(picture_.rgb16);
    return std::move(picture_);
  }

 private:
  void read_block(int64_t top, int64_t left, int64_t sample) {
    TIFF* file = tiff_.get();
    const auto row = static_cast<uint32_t>(top);
    const auto plane = static_cast<uint16_t>(sample);
    tiff_.check((is_tiled_ ? TIFFReadTile(file, block_.data(), static_cast<uint32_t>(left), row, 0, plane)
                           : TIFFReadEncodedStrip(file, TIFFComputeStrip(file, row, plane), block_.data(), -1)) > 0);
  }

  void copy_sample(int64_t top, int64_t left, int64_t sample) {
    const bool is_alpha = sample == colours_;
    for (int64_t y = 0; y < std::min(block_height_, picture_.height - top); ++y) {
      for (int64_t x = 0; x < std::min(block_width_, picture_.width - left); ++x) {
        uint16_t value = value_at((y * block_width_ + x) * stride_ + (is_planar_ ? 0 : sample));
        if (photometric_ == PHOTOMETRIC_MINISWHITE && !is_alpha) value = static_cast<uint16_t>(~value);
        uint16_t* pixel = picture_.rgb16.data() + ((top + y) * picture_.width + left + x) * channels_;
        std::fill_n(pixel + (is_alpha ? 3 : sample), is_alpha ? 1 : 3 / colours_, value);
      }
    }
  }

  uint16_t value_at(int64_t index) const {
    uint16_t whole = 0;
    float fraction = 0;
    std::memcpy(is_float_ ? static_cast<void*>(&fraction) : &whole, block_.data() + index * bits_ / 8,
                static_cast<size_t>(bits_ / 8));
    if (!is_float_) return whole;
    if (std::isnan(fraction) || fraction < 0 || fraction > 1)
      throw InputError("it holds the value {}, and floats must be from 0 to 1; scale it to that range", fraction);
    return static_cast<uint16_t>(std::lrint(fraction * 65535));
  }

  const Tiff& tiff_;
  Picture picture_{tiff_.height(), tiff_.width()};
  int64_t bits_ = tiff_.field(TIFFTAG_BITSPERSAMPLE);
  bool is_float_ = tiff_.field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP;
  int64_t photometric_ = tiff_.field(TIFFTAG_PHOTOMETRIC);
  int64_t samples_ = tiff_.field(TIFFTAG_SAMPLESPERPIXEL);
  int64_t colours_ = photometric_ == PHOTOMETRIC_RGB ? 3 : 1;
  int64_t channels_ = tiff_.alpha_kind() == 0 ? 3 : 4;
  int64_t used_samples_ = colours_ + channels_ - 3;
  bool is_planar_ = tiff_.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  int64_t stride_ = is_planar_ ? 1 : samples_;
  bool is_tiled_ = TIFFIsTiled(tiff_.get()) != 0;
  int64_t block_height_ = is_tiled_ ? tiff_.field<uint32_t>(TIFFTAG_TILELENGTH)
                                    : std::min(picture_.height, tiff_.field<uint32_t>(TIFFTAG_ROWSPERSTRIP));
  int64_t block_width_ = is_tiled_ ? tiff_.field<uint32_t>(TIFFTAG_TILEWIDTH) : picture_.width;
  std::vector<char> block_;
};

bool is_tiff(std::string_view start) {
  const int64_t version = Numbers{start, /*big_endian=*/start.starts_with("MM")}.at(2, 2);
  return (start.starts_with("II") || start.starts_with("MM")) &&
         (version == TIFF_VERSION_CLASSIC || version == TIFF_VERSION_BIG);
}

ImageHeader read_tiff_header(std::string_view bytes) {
  const Tiff tiff(bytes);
  if (const int64_t channels = tiff.field(TIFFTAG_SAMPLESPERPIXEL);
      channels > (tiff.field(TIFFTAG_PHOTOMETRIC) <= PHOTOMETRIC_MINISBLACK ? 2 : 5))
    throw InputError("it has {} channels; save the ones that matter as grey or RGB", channels);
  if (TIFFIsTiled(tiff.get()) != 0) {
    const int64_t height = tiff.field<uint32_t>(TIFFTAG_TILELENGTH);
    const int64_t width = tiff.field<uint32_t>(TIFFTAG_TILEWIDTH);
    constexpr int64_t kUsualTile = 4096;
    if (height > std::max(kUsualTile, 2 * tiff.height()) || width > std::max(kUsualTile, 2 * tiff.width()))
      throw InputError("its tiles of {}×{} are far larger than the picture", height, width);
  }
  return {tiff.height(), tiff.width(), bytes};  // EXIF has the structure of a TIFF file.
}

Picture decode_tiff(std::string_view bytes, double /*shrink*/) {
  const Tiff tiff(bytes);
  const bool is_plain = tiff.field(TIFFTAG_BITSPERSAMPLE) <= 8 && tiff.field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_UINT;
  return is_plain ? decode_8_bits(tiff) : HighBitDepthDecoder(tiff).decode();
}

}  // namespace

const ImageCodec kTiffCodec{"TIFF", is_tiff, read_tiff_header, decode_tiff};

}  // namespace stoker
