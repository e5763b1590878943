#pragma once

#include "stoker/data/images/image.h"

/// Colour adjustments as torchvision defines them, for images with 1 or 3 channels and values from 0 to 1.
namespace stoker {

/// These four functions leave the image unchanged if `factor` is 1. A factor of 0 gives, respectively, a black image, a
/// greyscale image, a uniform grey and a blurred image.
void adjust_brightness(Image& image, double factor);
void adjust_saturation(Image& image, double factor);
void adjust_contrast(Image& image, double factor);
void adjust_sharpness(Image& image, double factor);

/// Keeps only the highest `bits` of the 8 bits of each value.
void posterize(Image& image, int bits);
/// Inverts the values that are at or above `threshold`.
void solarize(Image& image, double threshold);
/// Rescales each channel to cover the whole range from 0 to 1.
void autocontrast(Image& image);
/// Equalises the histogram of each channel.
void equalize(Image& image);

/// Converts the image to a single grey channel.
void to_grey(Image& image);

}  // namespace stoker
