#include "stoker/data/images/transform.h"

namespace stoker {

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

Pipeline::Pipeline(const TransformList& list, int64_t channels, Size input) : output_size_(input) {
  for (const Choice<Transform>& choice : list) {
    steps_.push_back(choice.build({}));
    output_size_ = choice.source().blame([&] { return steps_.back()->output_size(channels, output_size_); });
  }
}

void Pipeline::apply(Image& image, Random random) const {
  int64_t site = 0;
  for (const auto& step : steps_) step->apply(image, random.fork(site++));
}

}  // namespace stoker
