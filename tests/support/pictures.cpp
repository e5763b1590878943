#include "tests/support/pictures.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <png.h>
#include <sys/mman.h>
#include <tiffio.h>
#include <turbojpeg.h>
#include <webp/encode.h>

#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

std::string little_endian(std::initializer_list<int64_t> numbers, int size) {
  std::string bytes;
  for (const int64_t number : numbers) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(number >> (8 * i));
  }
  return bytes;
}

struct Raw {
  explicit Raw(const at::Tensor& pixels) : tensor(pixels.contiguous()) {}

  at::Tensor tensor;
  uint8_t* data = static_cast<uint8_t*>(tensor.data_ptr());
  int height = static_cast<int>(tensor.size(0));
  int width = static_cast<int>(tensor.size(1));
  int channels = static_cast<int>(tensor.size(2));
};

}  // namespace

at::Tensor gradient_picture(int64_t height, int64_t width) {
  const at::Tensor down = at::linspace(0, 1, height).unsqueeze(1).expand({height, width});
  const at::Tensor across = at::linspace(0, 1, width).expand({height, width});
  return at::stack({down, across, down * across}, 2).mul(255).to(at::kByte);
}

std::string jpeg(const at::Tensor& pixels, int orientation) {
  const Raw raw(pixels);
  tjhandle encoder = tj3Init(TJINIT_COMPRESS);
  tj3Set(encoder, TJPARAM_QUALITY, 98);
  tj3Set(encoder, TJPARAM_SUBSAMP, raw.channels == 1 ? TJSAMP_GRAY : TJSAMP_444);
  const int colour = raw.channels == 3 ? TJPF_RGB : TJPF_CMYK;
  uint8_t* buffer = nullptr;
  size_t size = 0;
  EXPECT_EQ(
      tj3Compress8(encoder, raw.data, raw.width, 0, raw.height, raw.channels == 1 ? TJPF_GRAY : colour, &buffer, &size),
      0);
  std::string file(reinterpret_cast<char*>(buffer), size);
  tj3Free(buffer);
  tj3Destroy(encoder);
  const std::string exif =
      "Exif" + std::string(2, '\0') + "II" + little_endian({42, 8, 0, 1, 0x112, 3, 1, 0, orientation, 0, 0, 0}, 2);
  return file.insert(2, std::string("\xff\xe1") + '\0' + static_cast<char>(exif.size() + 2) + exif);
}

std::string png(const at::Tensor& pixels) {
  const Raw raw(pixels);
  png_image image{
      .version = PNG_IMAGE_VERSION,
      .width = static_cast<uint32_t>(raw.width),
      .height = static_cast<uint32_t>(raw.height),
      .format = static_cast<uint32_t>(raw.channels - 1) | (pixels.itemsize() == 2 ? PNG_FORMAT_FLAG_LINEAR : 0)};
  size_t size = 2 * raw.tensor.nbytes() + 1000;
  std::string file(size, '\0');
  EXPECT_NE(png_image_write_to_memory(&image, file.data(), &size, 0, raw.data, 0, nullptr), 0);
  return file.substr(0, size);
}

std::string webp(const at::Tensor& pixels) {
  const Raw raw(pixels);
  uint8_t* buffer = nullptr;
  const size_t size = WebPEncodeLosslessRGB(raw.data, raw.width, raw.height, 3 * raw.width, &buffer);
  std::string file(reinterpret_cast<char*>(buffer), size);
  WebPFree(buffer);
  return file;
}

std::string tiff(const at::Tensor& pixels) {
  const Raw raw(pixels);
  const int descriptor = ::memfd_create("picture", 0);
  TIFF* writer = TIFFFdOpen(descriptor, "picture", "w");
  TIFFSetField(writer, TIFFTAG_IMAGEWIDTH, raw.width);
  TIFFSetField(writer, TIFFTAG_IMAGELENGTH, raw.height);
  TIFFSetField(writer, TIFFTAG_SAMPLESPERPIXEL, raw.channels);
  TIFFSetField(writer, TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * pixels.itemsize()));
  TIFFSetField(writer, TIFFTAG_PHOTOMETRIC, raw.channels == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
  TIFFSetField(writer, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(writer, TIFFTAG_COMPRESSION, COMPRESSION_LZW);
  EXPECT_GT(TIFFWriteEncodedStrip(writer, 0, raw.data, static_cast<tmsize_t>(raw.tensor.nbytes())), 0);
  TIFFFlush(writer);
  std::string file = read(fmt::format("/proc/self/fd/{}", descriptor));
  TIFFClose(writer);
  return file;
}

std::string bmp(const at::Tensor& pixels) {
  const at::Tensor rows = at::constant_pad_nd(pixels.flip({0, 2}).flatten(1), {0, pixels.size(1) % 4}).contiguous();
  return "BM" + little_endian({54 + rows.numel(), 0, 54, 40, pixels.size(1), pixels.size(0), 24 << 16 | 1}, 4) +
         std::string(24, '\0') + std::string(static_cast<const char*>(rows.data_ptr()), rows.nbytes());
}

}  // namespace stoker::test
