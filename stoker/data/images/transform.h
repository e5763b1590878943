#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/base/random.h"
#include "stoker/base/registry.h"
#include "stoker/data/images/geometry.h"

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

  /// Whether the values must still be from 0 to 1, and whether they are afterwards.
  virtual bool needs_plain_pixels() const { return false; }
  virtual bool keeps_plain_pixels() const { return true; }
};

/// A transform that makes one sample of two. The partner is any image of the split, drawn by the sample's own random
/// numbers and taken through the steps before this one. So it does not depend on how a batch is divided.
class Mixer : public Transform {
 public:
  double alpha = 1;
  double probability = 1;

  void describe(Fields& fields);
  void apply(Image& /*image*/, Random /*random*/) const final {}
  /// Returns the partner's share of the result. The two are of one size.
  virtual double mix(Image& image, const Image& partner, Random random) const = 0;
};

/// A transform that is its own options, as most are.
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

struct TransformOptions {
  TransformList train;
  std::optional<TransformList> eval;

  void describe(Fields& fields);
  void complete() { eval = for_evaluation(); }
  /// `eval`, or if that was left out, what `train` implies.
  TransformList for_evaluation() const;
};

}  // namespace stoker
