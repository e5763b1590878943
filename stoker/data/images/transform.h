#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/base/random.h"
#include "stoker/config/registry.h"
#include "stoker/data/dataset.h"
#include "stoker/data/images/geometry.h"

namespace stoker {

class Transform;
using TransformList = std::vector<Choice<Transform>>;

/// One preprocessing step between a decoded image, whose values are from 0 to 1, and the model.
class Transform {
 public:
  static constexpr std::string_view kKind = "transform";
  struct Context {};

  virtual ~Transform() = default;
  /// Returns the size of the result for an image of size `input`. Throws an `OptionError` if the transform cannot be
  /// applied to such an image.
  virtual Size output_size(int64_t /*channels*/, Size input) const { return input; }
  /// Transforms the image in place. Every random choice must come from `random`.
  virtual void apply(Image& image, Random random) const = 0;
  /// Does the same for a sample of a data set. A transform overrides this if it needs the sample's index or pass.
  virtual void apply_to_sample(Image& image, const Slot& slot) const { apply(image, slot.random); }
  /// Returns the crop and resize that `apply` would perform, if that is all it does. The decoder can then skip the
  /// pixels that are not needed.
  virtual std::optional<View> as_view(Size /*input*/, Random /*random*/) const { return std::nullopt; }
  /// Returns the deterministic transforms that give the same output size and value scale, for use in evaluation. A pure
  /// augmentation returns none.
  virtual TransformList for_evaluation() const { return {}; }

  /// Returns whether the transform needs input values from 0 to 1.
  virtual bool needs_plain_pixels() const { return false; }
  /// Returns whether values from 0 to 1 are still in that range after the transform.
  virtual bool keeps_plain_pixels() const { return true; }
};

/// A transform that combines two samples into one, such as mixup. The second image (the partner) is drawn from the
/// whole split with the sample's own random numbers, and goes through the transforms before this one. The result
/// therefore does not depend on how a batch is divided.
class Mixer : public Transform {
 public:
  double alpha = 1;
  double probability = 1;

  void describe(Fields& fields);
  void apply(Image& /*image*/, Random /*random*/) const final {}
  /// Mixes `partner` into `image`, which has the same size. Returns the partner's weight in the result, from 0 to 1.
  virtual double mix(Image& image, const Image& partner, Random random) const = 0;
};

/// The base class for a transform that is also its own options struct, as most are.
template <class Self, class Base = Transform>
class SimpleTransform : public Base {
 public:
  using Kind = Transform;

  std::unique_ptr<Transform> build(const Transform::Context& /*context*/) const {
    return std::make_unique<Self>(static_cast<const Self&>(*this));
  }

 private:
  friend Self;
  SimpleTransform() = default;
};

/// The options under `data.transforms`.
struct TransformOptions {
  TransformList train;
  std::optional<TransformList> eval;

  void describe(Fields& fields);
  void complete() { eval = for_evaluation(); }
  /// Returns `eval`, or if that is not set, the evaluation transforms that `train` implies.
  TransformList for_evaluation() const;
};

}  // namespace stoker
