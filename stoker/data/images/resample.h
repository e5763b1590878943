#pragma once

#include "stoker/data/images/geometry.h"
#include "stoker/formats/images/image_file.h"

/// Resampling, antialiased where it shrinks, as torchvision's is.
namespace stoker {

void resize(Image& image, Size size, Interpolation interpolation);

/// Gives `image` the view, from 0 to 1, of a picture that stands for an image of `full` size, and may be smaller.
void render(const Picture& picture, Size full, View view, Image& image);
/// The same for a file, which is decoded no more finely than the view needs.
void render(const ImageFile& file, const View& view, Image& image);

}  // namespace stoker
