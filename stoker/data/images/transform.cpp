#include "stoker/data/images/transform.h"

namespace stoker {

void Mixer::describe(Fields& fields) {
  fields.add("alpha", alpha, "The weight of the second image is drawn from Beta(alpha, alpha)").above(0);
  fields.add("probability", probability, "The probability that an image is mixed with another; 0 turns this off")
      .at_least(0)
      .at_most(1);
}

void TransformOptions::describe(Fields& fields) {
  fields.add("train", train, "The transforms applied to training images, in order; [] for none");
  fields
      .add("eval", eval,
           "The transforms applied to evaluation images; auto uses the size and normalisation of the training "
           "transforms")
      .or_word("auto");
}

TransformList TransformOptions::for_evaluation() const {
  if (eval) return *eval;
  TransformList implied;
  for (const Choice<Transform>& step : train) {
    for (Choice<Transform>& eval_step : step.build({})->for_evaluation()) implied.push_back(std::move(eval_step));
  }
  return implied;
}

}  // namespace stoker
