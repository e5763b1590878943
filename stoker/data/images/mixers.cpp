#include "stoker/data/images/mixers.h"

#include <cmath>

namespace stoker {

double Mixup::mix(Image& image, const Image& partner, Random random) const {
  const auto share = static_cast<float>(random.symmetric_beta(0, alpha));
  for (size_t i = 0; i < image.values.size(); ++i) image.values[i] += share * (partner.values[i] - image.values[i]);
  return share;
}

double Cutmix::mix(Image& image, const Image& partner, Random random) const {
  const double side = std::sqrt(random.symmetric_beta(0, alpha));
  const Size size{std::llround(side * static_cast<double>(image.size.height)),
                  std::llround(side * static_cast<double>(image.size.width))};
  const int64_t pixels = paste(image, partner, Box::around_random_pixel(size, image.size, random.fork("box")));
  return static_cast<double>(pixels) / static_cast<double>(image.size.area());
}

}  // namespace stoker
