#pragma once

#include "stoker/data/images/geometry.h"
#include "stoker/formats/images/image_file.h"

/// Bilinear resampling, antialiased where it shrinks, as torchvision's is.
namespace stoker {

/// A part of an image, in its pixels, and the size that it is to have.
struct View {
  double top = 0;
  double left = 0;
  double height = 0;
  double width = 0;
  Size size;

  static View of(const Box& box, Size size);
};

void resize(Image& image, Size size);

/// Gives `image` the view, from 0 to 1, of a picture that stands for an image of `full` size, and may be smaller.
void render(const Picture& picture, Size full, View view, Image& image);

}  // namespace stoker
