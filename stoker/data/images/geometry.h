#pragma once

#include <array>

#include "stoker/base/random.h"
#include "stoker/data/images/image.h"

namespace stoker {

/// A rectangle of whole pixels. It may extend beyond the image.
struct Box {
  int64_t top = 0;
  int64_t left = 0;
  Size size;

  /// Returns a box of `size` that is centred on a random pixel of the image. It may extend beyond the image.
  static Box around_random_pixel(Size size, Size image, Random random) {
    return {random.below(0, image.height) - size.height / 2, random.below(1, image.width) - size.width / 2, size};
  }
};

enum class Interpolation : uint8_t { kBilinear, kBicubic };

inline std::vector<std::string> names_of(Interpolation /*unused*/) { return {"bilinear", "bicubic"}; }

/// A crop followed by a resize: a region of an image, in the image's pixels, and the `size` to resize it to.
struct View {
  double top = 0;
  double left = 0;
  double height = 0;
  double width = 0;
  Size size;
  Interpolation interpolation = Interpolation::kBilinear;

  static View of(const Box& box, Size size, Interpolation interpolation = Interpolation::kBilinear);
};

/// Crops the image to `box`. Parts of the box that lie outside the image become zero.
void crop(Image& image, const Box& box);

void flip_horizontally(Image& image);

/// Sets the pixels of the image that are inside `box` to zero.
void erase(Image& image, const Box& box);
/// Copies the pixels inside `box` from `other`, which has the same size as `image`. Returns how many were copied.
int64_t paste(Image& image, const Image& other, const Box& box);

/// An affine map from a point of the result to the point of the source that it is read from. Each source coordinate is
/// given by its coefficients of x, y and 1.
struct Warp {
  std::array<double, 3> x{1, 0, 0};
  std::array<double, 3> y{0, 1, 0};
};

/// Applies an affine transform with nearest-neighbour sampling. Points outside the source image read as zero.
void warp(Image& image, const Warp& source);

}  // namespace stoker
