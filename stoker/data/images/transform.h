#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "stoker/base/random.h"
#include "stoker/base/registry.h"
#include "stoker/data/images/resample.h"

namespace stoker {

class Transform;
using TransformList = std::vector<Choice<Transform>>;

/// One step between a decoded image, with values from 0 to 1, and the model.
class Transform {
 public:
  static constexpr std::string_view kKind = "transform";
  struct Context {};

  virtual ~Transform() = default;
  /// Throws an `OptionError` if the transform cannot be applied to such an image.
  virtual Size output_size(int64_t /*channels*/, Size input) const { return input; }
  /// Every random choice must come from `random`.
  virtual void apply(Image& image, Random random) const = 0;
  /// What `apply` would do, if that is only to cut out a part and resize it. A decoder can then spare itself the rest.
  virtual std::optional<View> as_view(Size /*input*/, Random /*random*/) const { return std::nullopt; }
  /// The steps without randomness that give the same size and scale. None, for a mere augmentation.
  virtual TransformList for_evaluation() const { return {}; }
};

/// A transform that is its own options, as most are.
template <class Self>
class SimpleTransform : public Transform {
 public:
  using Kind = Transform;

  std::unique_ptr<Transform> build(const Context& /*context*/) const {
    return std::make_unique<Self>(static_cast<const Self&>(*this));
  }

 private:
  friend Self;
  SimpleTransform() = default;
};

struct TransformOptions {
  TransformList train;
  std::optional<TransformList> eval;

  void describe(Fields& fields);
  void complete() { eval = for_evaluation(); }
  /// `eval`, or if that was left out, what `train` implies.
  TransformList for_evaluation() const;
};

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
  void apply(Image& image, Random random) const;
  /// The same for an image of any size that is not there yet: `render` is asked to put a view of it into `image`.
  void apply(Size input, const std::function<void(const View&)>& render, Image& image, Random random) const;

 private:
  Size size_for(Size input) const;
  void apply_from(size_t first, Image& image, Random random) const;

  std::string key_;
  TransformList list_;
  std::vector<std::shared_ptr<const Transform>> steps_;
  int64_t channels_;
  Size output_size_;
};

}  // namespace stoker
