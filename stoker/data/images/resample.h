#pragma once

#include "stoker/data/images/geometry.h"
#include "stoker/formats/images/image_file.h"

/// Resizes the image, with antialiasing when it shrinks, as torchvision does.
namespace stoker {

void resize(Image& image, Size size, Interpolation interpolation);

/// Crops and resizes `picture` into `image`, with values from 0 to 1. `view` is in the coordinates of an image of size
/// `full`, of which `picture` may be a downscaled copy.
void render(const Picture& picture, Size full, View view, Image& image);
/// Crops and resizes an image file into `image`. The file is decoded at no higher resolution than `view` needs.
void render(const ImageFile& file, const View& view, Image& image);

}  // namespace stoker
