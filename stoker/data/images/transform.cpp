#include "stoker/data/images/transform.h"

namespace stoker {

void Mixer::describe(Fields& fields) {
  fields.add("alpha", alpha, "The partner's share is drawn from Beta(alpha, alpha)").above(0);
  fields.add("probability", probability, "That an image gets a partner").at_least(0).at_most(1);
}

void TransformOptions::describe(Fields& fields) {
  fields.add("train", train, "Applied to training images in order; [] for none");
  fields.add("eval", eval, "For evaluation; auto takes train's size and normalisation").or_word("auto");
}

TransformList TransformOptions::for_evaluation() const {
  if (eval) return *eval;
  TransformList implied;
  for (const Choice<Transform>& step : train) {
    for (Choice<Transform>& twin : step.build({})->for_evaluation()) implied.push_back(std::move(twin));
  }
  return implied;
}

}  // namespace stoker
