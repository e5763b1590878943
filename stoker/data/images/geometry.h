#pragma once

#include <array>

#include "stoker/base/random.h"
#include "stoker/data/images/image.h"

namespace stoker {

struct Box {
  int64_t top = 0;
  int64_t left = 0;
  Size size;

  /// It may reach outside the image.
  static Box around_random_pixel(Size size, Size image, Random random) {
    return {random.below(0, image.height) - size.height / 2, random.below(1, image.width) - size.width / 2, size};
  }
};

enum class Interpolation : uint8_t { kBilinear, kBicubic };

inline std::vector<std::string> names_of(Interpolation /*unused*/) { return {"bilinear", "bicubic"}; }

/// A part of an image, in its pixels, and the size that it is to have.
struct View {
  double top = 0;
  double left = 0;
  double height = 0;
  double width = 0;
  Size size;
  Interpolation interpolation = Interpolation::kBilinear;

  static View of(const Box& box, Size size, Interpolation interpolation = Interpolation::kBilinear);
};

/// Keeps what is in the box. Where it reaches outside the image, the result is zero.
void crop(Image& image, const Box& box);

void flip_horizontally(Image& image);

/// Zeroes the part of the box that lies on the image.
void erase(Image& image, const Box& box);
/// Copies that part from an image of the same size, and returns how many pixels it has.
int64_t paste(Image& image, const Image& other, const Box& box);

/// Where a point of the result comes from: each coordinate as factors of x, y and 1.
struct Warp {
  std::array<double, 3> x{1, 0, 0};
  std::array<double, 3> y{0, 1, 0};
};

/// Takes the nearest pixel, and zero from outside.
void warp(Image& image, const Warp& source);

}  // namespace stoker
