#pragma once

#include "stoker/data/images/image.h"

/// Changes of colour, as torchvision defines them, on images of 1 or 3 channels with values from 0 to 1.
namespace stoker {

/// A `factor` of 1 changes nothing, and 0 gives black, grey, one flat grey and a blur.
void adjust_brightness(Image& image, double factor);
void adjust_saturation(Image& image, double factor);
void adjust_contrast(Image& image, double factor);
void adjust_sharpness(Image& image, double factor);

/// Keeps the highest of each value's 8 bits.
void posterize(Image& image, int bits);
/// Inverts the values from `threshold` up.
void solarize(Image& image, double threshold);
/// Stretches each channel to the whole range.
void autocontrast(Image& image);
/// Flattens each channel's histogram.
void equalize(Image& image);

/// Leaves one channel.
void to_grey(Image& image);

}  // namespace stoker
