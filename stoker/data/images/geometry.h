#pragma once

#include "stoker/data/images/image.h"

namespace stoker {

struct Box {
  int64_t top = 0;
  int64_t left = 0;
  Size size;
};

/// Keeps what is in the box. Where it reaches outside the image, the result is zero.
void crop(Image& image, const Box& box);

void flip_horizontally(Image& image);

/// Zeroes the part of the box that lies on the image.
void erase(Image& image, const Box& box);

}  // namespace stoker
