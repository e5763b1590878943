#pragma once

#include <functional>

#include "stoker/data/images/transform.h"

namespace stoker {

/// Thrown for a valid image that the transforms cannot process. The message is written to follow the image's name, as
/// in "is 10×10, which the transforms cannot take".
class UnfitImage : public InputError {
 public:
  using InputError::InputError;
};

/// A list of transforms that has been checked against some of the image sizes that it will receive.
class Pipeline {
 public:
  /// `key` is the name of the list under `transforms`, such as "train", for error messages.
  Pipeline(std::string key, TransformList list, int64_t channels, const std::vector<Size>& inputs);

  int64_t channels() const { return channels_; }
  Size output_size() const { return output_size_; }
  /// Returns whether any transform is a `Mixer`, in which case the labels are probabilities.
  bool mixes() const { return first_mixer_ < steps_.size(); }

  /// Applies the transforms that come before the first `Mixer`. Usually that is all of them.
  void apply(Image& image, const Slot& slot) const { apply_steps(0, first_mixer_, image, slot); }
  /// Applies the transforms before the first `Mixer` to an image of size `input` that has not been decoded yet.
  /// `render` is called to decode the region that is needed into `image`.
  void apply(Size input, const std::function<void(const View&)>& render, Image& image, const Slot& slot) const;

  /// Loads a random image, runs `apply` on it, and returns its label. Returns nothing if the image is to be skipped.
  using Partners = std::function<std::optional<int64_t>(Random, Image&)>;
  /// Applies the remaining transforms, from the first `Mixer` on. `shares` holds the label's probability for each
  /// class, and is mixed along with the image.
  void mix(Image& image, std::span<float> shares, const Partners& fetch, const Slot& slot) const;

 private:
  /// Returns the size of an image after the first `steps` transforms.
  Size size_for(Size input, size_t steps) const;
  void apply_steps(size_t begin, size_t end, Image& image, const Slot& slot) const;

  std::string key_;
  TransformList list_;
  std::vector<std::shared_ptr<const Transform>> steps_;
  size_t first_mixer_ = 0;
  int64_t channels_;
  Size output_size_;
};

}  // namespace stoker
