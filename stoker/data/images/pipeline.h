#pragma once

#include <functional>

#include "stoker/data/images/transform.h"

namespace stoker {

/// A good image that the transforms cannot take. Its message goes on from the image's name.
class UnfitImage : public InputError {
 public:
  using InputError::InputError;
};

/// A list of transforms, checked against some of the sizes that it will see.
class Pipeline {
 public:
  /// `key` is the list's, below `transforms`.
  Pipeline(std::string key, TransformList list, int64_t channels, const std::vector<Size>& inputs);

  int64_t channels() const { return channels_; }
  Size output_size() const { return output_size_; }
  bool mixes() const { return first_mixer_ < steps_.size(); }

  /// The steps before the first `Mixer`, which usually are all.
  void apply(Image& image, Random random) const { apply_steps(0, first_mixer_, image, random); }
  /// The same for an image of any size that is not there yet: `render` is asked to put a view of it into `image`.
  void apply(Size input, const std::function<void(const View&)>& render, Image& image, Random random) const;

  /// Takes a random image through `apply`, and returns its label, or nothing if it is to be skipped.
  using Partners = std::function<std::optional<int64_t>(Random, Image&)>;
  /// The other steps. `shares` has one for each class, and is mixed along with the image.
  void mix(Image& image, std::span<float> shares, const Partners& fetch, Random random) const;

 private:
  /// After the first `steps`.
  Size size_for(Size input, size_t steps) const;
  void apply_steps(size_t begin, size_t end, Image& image, Random random) const;

  std::string key_;
  TransformList list_;
  std::vector<std::shared_ptr<const Transform>> steps_;
  size_t first_mixer_ = 0;
  int64_t channels_;
  Size output_size_;
};

}  // namespace stoker
