#include "stoker/data/images/pipeline.h"

#include <algorithm>

#include "stoker/formats/images/image_file.h"

namespace stoker {
namespace {

const Mixer* as_mixer(const std::shared_ptr<const Transform>& step) { return dynamic_cast<const Mixer*>(step.get()); }

}  // namespace

Pipeline::Pipeline(std::string key, TransformList list, int64_t channels, const std::vector<Size>& inputs)
    : key_("transforms." + std::move(key)), list_(std::move(list)), channels_(channels) {
  for (const Choice<Transform>* scaler = nullptr; const Choice<Transform>& choice : list_) {
    const auto& step = steps_.emplace_back(choice.build({}));
    if (scaler != nullptr && step->needs_plain_pixels())
      choice.source().fail(fmt::format("needs pixels from 0 to 1; put it before {}", scaler->name()));
    if (!step->keeps_plain_pixels()) scaler = &choice;
  }
  first_mixer_ = static_cast<size_t>(std::ranges::find_if(steps_, as_mixer) - steps_.begin());

  output_size_ = size_for(inputs.at(0), steps_.size());
  const Size first = size_for(inputs.at(0), first_mixer_);
  for (const Size input : inputs) {
    if (size_for(input, first_mixer_) == first) continue;
    throw OptionError(key_, "must give all images one size{}, but leaves both {} and {}; add a resize and a crop",
                      mixes() ? " before it mixes them" : "", first.str(), size_for(input, first_mixer_).str());
  }
}

Size Pipeline::size_for(Size input, size_t steps) const {
  for (size_t i = 0; i < steps; ++i) {
    input = list_[i].source().blame([&] { return steps_[i]->output_size(channels_, input); });
    if (input.area() > kMaxImagePixels)
      list_[i].source().fail(fmt::format("would make an image of {}; give both of its sides", input.str()));
  }
  return input;
}

void Pipeline::apply(Size input, const std::function<void(const View&)>& render, Image& image, const Slot& slot) const {
  Size output;
  try {
    output = size_for(input, steps_.size());
  } catch (const InputError& error) {
    throw UnfitImage("is {}, which the transforms cannot take: {}", input.str(), error.what());
  }
  if (output != output_size_) {
    throw UnfitImage("comes out of data.{} at {}, and other images at {}; add a resize and a crop", key_, output.str(),
                     output_size_.str());
  }
  const auto view = steps_.empty() ? std::nullopt : steps_.front()->as_view(input, slot.random.fork(0));
  render(view.value_or(View::of({.size = input}, input)));
  apply_steps(view ? 1 : 0, first_mixer_, image, slot);
}

void Pipeline::apply_steps(size_t begin, size_t end, Image& image, const Slot& slot) const {
  for (size_t i = begin; i < end; ++i)
    steps_[i]->apply_to_sample(image, {slot.index, slot.random.fork(static_cast<int64_t>(i)), slot.pass});
}

void Pipeline::mix(Image& image, std::span<float> shares, const Partners& fetch, const Slot& slot) const {
  thread_local Image partner;
  for (size_t i = first_mixer_; i < steps_.size(); ++i) {
    apply_steps(i, i + 1, image, slot);
    const Mixer* mixer = as_mixer(steps_[i]);
    const Random own = slot.random.fork(static_cast<int64_t>(i));
    if (mixer == nullptr || own.uniform(0) >= mixer->probability) continue;
    const std::optional<int64_t> label = fetch(own.fork("partner"), partner);
    if (!label) continue;
    apply_steps(first_mixer_, i, partner, {slot.index, own.fork("partner"), slot.pass});
    if (partner.size != image.size) {
      list_[i].source().fail(
          fmt::format("got images of {} and {}; put it after the crop", image.size.str(), partner.size.str()));
    }
    const auto share = static_cast<float>(mixer->mix(image, partner, own.fork("mix")));
    for (float& earlier : shares) earlier *= 1 - share;
    shares[static_cast<size_t>(*label)] += share;
  }
}

}  // namespace stoker
