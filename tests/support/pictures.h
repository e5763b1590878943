#pragma once

#include <ATen/ATen.h>

#include <string>

/// Image files, written by the formats' own libraries. Pixels are uint8 [height, width, channels].
namespace stoker::test {

/// Smooth, so that it survives JPEG, and with no symmetry.
at::Tensor gradient_picture(int64_t height, int64_t width);

/// Grey, RGB or CMYK, by the channels.
std::string jpeg(const at::Tensor& pixels, int orientation = 1);
/// Grey or RGB, each perhaps with alpha. Without alpha, the pixels may also be uint16.
std::string png(const at::Tensor& pixels);
std::string webp(const at::Tensor& pixels);
/// Grey or RGB. The pixels may also be uint16.
std::string tiff(const at::Tensor& pixels);
/// By hand, with 24 bits a pixel.
std::string bmp(const at::Tensor& pixels);

}  // namespace stoker::test
