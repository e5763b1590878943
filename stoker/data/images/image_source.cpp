#include "stoker/data/images/image_source.h"

#include <algorithm>

#include "stoker/kernels/ops.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

class ImageDataset final : public Dataset {
 public:
  ImageDataset(ImageSet::Part part, Pipeline pipeline) : part_(std::move(part)), pipeline_(std::move(pipeline)) {}

  int64_t size() const override { return std::ssize(part_.indices); }

  Batch load(std::span<const Slot> slots) const override {
    const Size size = pipeline_.output_size();
    const int64_t values = pipeline_.channels() * size.area();
    const at::Tensor images = at::empty({std::ssize(slots), pipeline_.channels(), size.height, size.width}, at::kFloat,
                                        at::MemoryFormat::ChannelsLast);
    const at::Tensor labels = at::empty({std::ssize(slots)}, at::kLong);
    parallel_each(std::ssize(slots), values, [&](int64_t i) {
      const Slot& slot = slots[static_cast<size_t>(i)];
      thread_local Image image;
      const std::optional<int64_t> label = part_.store->fetch(place_of(slot.index), pipeline_, slot.random, image);
      if (!label) image.values.assign(static_cast<size_t>(values), 0);
      if (std::ssize(image.values) != values) {
        throw Error("the transforms promised images of {} but made one of {}", size.str(), image.size.str());
      }
      std::ranges::copy(image.values, images.data_ptr<float>() + i * values);
      labels.data_ptr<int64_t>()[i] = label.value_or(kernels::kNoLabel);
    });
    return {{{"images", images}, {"labels", labels}}};
  }

  Json preview(int64_t index) const override { return part_.store->preview(place_of(index)); }

 private:
  int64_t place_of(int64_t index) const { return part_.indices.at(static_cast<size_t>(index)); }

  ImageSet::Part part_;
  Pipeline pipeline_;
};

class ImageSource final : public DataSource {
 public:
  ImageSource(ImageSet set, const TransformOptions& transforms)
      : set_(std::move(set)),
        training_("train", transforms.train, set_.channels, set_.sizes),
        evaluation_("eval", transforms.for_evaluation(), set_.channels, set_.sizes) {}

  Json schema() const override {
    return ImageSchema{set_.channels, training_.output_size(), evaluation_.output_size(), set_.classes}.json();
  }

  std::string fingerprint() const override { return set_.fingerprint; }
  std::optional<int64_t> epoch_size() const override { return set_.epoch_size; }

  std::shared_ptr<const Dataset> for_training() const override {
    return std::make_shared<ImageDataset>(set_.splits.front(), training_);
  }

  std::shared_ptr<const Dataset> for_evaluation(Split split) const override {
    return std::make_shared<ImageDataset>(set_.splits.at(static_cast<size_t>(split)), evaluation_);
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
