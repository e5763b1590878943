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

Pipeline::Pipeline(std::string key, TransformList list, int64_t channels, const std::vector<Size>& inputs)
    : key_("transforms." + std::move(key)), list_(std::move(list)), channels_(channels) {
  for (const Choice<Transform>& choice : list_) steps_.push_back(choice.build({}));
  output_size_ = size_for(inputs.at(0));
  for (const Size input : inputs) {
    if (size_for(input) == output_size_) continue;
    throw OptionError(key_, "must give all images one size, but leaves both {} and {}; add a resize and a crop",
                      output_size_.str(), size_for(input).str());
  }
}

Size Pipeline::size_for(Size input) const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    input = list_[i].source().blame([&] { return steps_[i]->output_size(channels_, input); });
    if (input.area() > kMaxImagePixels)
      list_[i].source().fail(fmt::format("would make an image of {}; give both of its sides", input.str()));
  }
  return input;
}

void Pipeline::apply(Image& image, Random random) const { apply_from(0, image, random); }

void Pipeline::apply(Size input, const std::function<void(const View&)>& render, Image& image, Random random) const {
  Size output;
  try {
    output = size_for(input);
  } catch (const InputError& error) {
    throw UnfitImage("is {}, which the transforms cannot take: {}", input.str(), error.what());
  }
  if (output != output_size_) {
    throw UnfitImage("comes out of data.{} at {}, and other images at {}; add a resize and a crop", key_, output.str(),
                     output_size_.str());
  }
  const auto view = steps_.empty() ? std::nullopt : steps_.front()->as_view(input, random.fork(0));
  render(view.value_or(View::of({.size = input}, input)));
  apply_from(view ? 1 : 0, image, random);
}

void Pipeline::apply_from(size_t first, Image& image, Random random) const {
  for (size_t i = first; i < steps_.size(); ++i) steps_[i]->apply(image, random.fork(static_cast<int64_t>(i)));
}

}  // namespace stoker
