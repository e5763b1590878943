#include "stoker/data/images/image_source.h"

#include <algorithm>

#include "stoker/kernels/ops.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

class ImageDataset final : public Dataset {
 public:
  ImageDataset(ImageSet::Part part, Pipeline pipeline, int64_t classes)
      : part_(std::move(part)), pipeline_(std::move(pipeline)), classes_(classes) {}

  int64_t size() const override { return part_.samples.size(); }

  Batch load(std::span<const Slot> slots) const override {
    const Size size = pipeline_.output_size();
    const int64_t values = pipeline_.channels() * size.area();
    const at::Tensor images = at::empty({std::ssize(slots), pipeline_.channels(), size.height, size.width}, at::kFloat,
                                        at::MemoryFormat::ChannelsLast);
    const at::Tensor labels = pipeline_.mixes() ? at::zeros({std::ssize(slots), classes_}, at::kFloat)
                                                : at::empty({std::ssize(slots)}, at::kLong);
    parallel_each(std::ssize(slots), values, [&](int64_t i) {
      const Slot& slot = slots[static_cast<size_t>(i)];
      thread_local Image image;
      const std::optional<int64_t> label = fetch(slot, image);
      if (!pipeline_.mixes()) {
        labels.data_ptr<int64_t>()[i] = label.value_or(kernels::kNoLabel);
      } else if (label) {
        mix(image, *label, labels.data_ptr<float>() + i * classes_, slot);
      }
      if (!label) image.values.assign(static_cast<size_t>(values), 0);
      if (std::ssize(image.values) != values) {
        throw Error("the transforms promised images of {} but made one of {}", size.str(), image.size.str());
      }
      std::ranges::copy(image.values, images.data_ptr<float>() + i * values);
    });
    if (!part_.targets.defined()) return {{{"images", images}, {"labels", labels}}};
    std::vector<int64_t> places;
    for (const Slot& slot : slots) places.push_back(place_of(slot.index));
    const at::Tensor targets = part_.targets.index_select(0, at::tensor(places, at::kLong));
    return {{{"images", images}, {"labels", targets.masked_fill_(labels.eq(kernels::kNoLabel).unsqueeze(1), NAN)}}};
  }

  Json preview(int64_t index) const override { return part_.store->preview(place_of(index)); }

 private:
  int64_t place_of(int64_t index) const { return part_.samples[index]; }

  std::optional<int64_t> fetch(const Slot& slot, Image& image) const {
    if (!part_.store->fetch(place_of(slot.index), pipeline_, slot, image)) return std::nullopt;
    return part_.store->label(place_of(slot.index));
  }

  void mix(Image& image, int64_t label, float* shares, const Slot& slot) const {
    shares[label] = 1;
    const auto any = [&](Random theirs, Image& partner) {
      return fetch({theirs.below(0, size()), theirs, slot.pass}, partner);
    };
    pipeline_.mix(image, {shares, static_cast<size_t>(classes_)}, any, slot);
  }

  ImageSet::Part part_;
  Pipeline pipeline_;
  int64_t classes_;
};

class ImageSource final : public DataSource {
 public:
  ImageSource(ImageSet set, const TransformOptions& transforms)
      : set_(std::move(set)),
        training_("train", transforms.train, set_.channels, set_.sizes),
        evaluation_("eval", transforms.for_evaluation(), set_.channels, set_.sizes) {
    if (set_.train.targets.defined() && (training_.mixes() || evaluation_.mixes()))
      throw OptionError("transforms", "can have mixup and cutmix only for images of one class each; leave them out");
  }

  Json schema() const override {
    std::vector<int64_t> counts(set_.classes.size());
    for (const int64_t index : set_.train.samples.indices())
      ++counts.at(static_cast<size_t>(set_.train.store->label(index)));
    Json schema =
        ImageSchema{set_.channels,      training_.output_size(), evaluation_.output_size(), set_.classes, counts,
                    set_.sizes.front(), set_.background}
            .json();
    schema.update(set_.plan);
    return schema;
  }

  std::string fingerprint() const override { return set_.fingerprint({}); }
  std::string fingerprint_without(const std::filesystem::path& file) const override { return set_.fingerprint(file); }
  std::optional<int64_t> epoch_size() const override { return set_.epoch_size; }

  std::shared_ptr<const Dataset> for_training() const override {
    return std::make_shared<ImageDataset>(set_.train, training_, std::ssize(set_.classes));
  }

  std::shared_ptr<const Dataset> for_evaluation(Split split) const override {
    ImageSet::Part part = split == Split::kTrain ? set_.train : set_.eval;
    if (split == Split::kTest) part = set_.test ? set_.test() : ImageSet::Part();
    return std::make_shared<ImageDataset>(part, evaluation_, std::ssize(set_.classes));
  }

 private:
  ImageSet set_;
  Pipeline training_;
  Pipeline evaluation_;
};

}  // namespace

std::unique_ptr<DataSource> make_image_source(ImageSet set, const TransformOptions& transforms) {
  return std::make_unique<ImageSource>(std::move(set), transforms);
}

}  // namespace stoker
