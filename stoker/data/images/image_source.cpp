#include "stoker/data/images/image_source.h"

#include <algorithm>
#include <array>

#include "stoker/formats/base64.h"
#include "stoker/formats/checksum.h"
#include "stoker/kernels/cpu/simd/pixels.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

class ImageDataset final : public Dataset {
 public:
  ImageDataset(std::shared_ptr<const ImageRecords> records, Subset subset, Pipeline pipeline)
      : records_(std::move(records)), subset_(std::move(subset)), pipeline_(std::move(pipeline)) {}

  int64_t size() const override { return std::ssize(subset_.indices); }

  Batch load(std::span<const Slot> slots) const override {
    const Size size = pipeline_.output_size();
    const int64_t values = records_->channels * size.area();
    const at::Tensor images = at::empty({std::ssize(slots), records_->channels, size.height, size.width}, at::kFloat,
                                        at::MemoryFormat::ChannelsLast);
    const at::Tensor labels = at::empty({std::ssize(slots)}, at::kLong);
    parallel_each(std::ssize(slots), values, [&](int64_t i) {
      const Slot& slot = slots[static_cast<size_t>(i)];
      const ImageRecords::Record& record = record_at(slot.index);
      thread_local Image image;
      image.reshape(records_->channels, records_->size);
      kernels::simd::pixel_kernels().from_planes(reinterpret_cast<const uint8_t*>(record.planes.data()),
                                                 image.size.area(), image.channels, image.values.data());
      pipeline_.apply(image, slot.random);
      if (std::ssize(image.values) != values) {
        throw Error("the transforms promised images of {} but made one of {}", size.str(), image.size.str());
      }
      std::ranges::copy(image.values, images.data_ptr<float>() + i * values);
      labels.data_ptr<int64_t>()[i] = record.label;
    });
    return {{{"images", images}, {"labels", labels}}};
  }

  Json preview(int64_t index) const override {
    return {{"height", records_->size.height},
            {"width", records_->size.width},
            {"planes", to_base64(record_at(index).planes)}};
  }

 private:
  const ImageRecords::Record& record_at(int64_t index) const {
    const auto& part = subset_.from_test ? records_->test : records_->train;
    return part[static_cast<size_t>(subset_.indices.at(static_cast<size_t>(index)))];
  }

  std::shared_ptr<const ImageRecords> records_;
  Subset subset_;
  Pipeline pipeline_;
};

class ImageSource final : public DataSource {
 public:
  ImageSource(ImageRecords records, const SplitOptions& splits, const TransformOptions& transforms)
      : records_(std::make_shared<const ImageRecords>(std::move(records))),
        training_(transforms.train, records_->channels, records_->size),
        evaluation_(transforms.for_evaluation(), records_->channels, records_->size),
        epoch_size_(splits.epoch_size) {
    for (const Split split : {Split::kTrain, Split::kEval, Split::kTest}) {
      subsets_.push_back(splits.select(split, std::ssize(records_->train), std::ssize(records_->test)));
    }
  }

  Json schema() const override {
    return ImageSchema{records_->channels, training_.output_size(), evaluation_.output_size(), records_->classes}
        .json();
  }

  std::string fingerprint() const override {
    Crc32c checksum;
    for (const auto& file : records_->files) checksum.add(*file);
    return checksum.hex();
  }

  std::optional<int64_t> epoch_size() const override { return epoch_size_; }

  std::shared_ptr<const Dataset> for_training() const override {
    return std::make_shared<ImageDataset>(records_, subsets_.front(), training_);
  }

  std::shared_ptr<const Dataset> for_evaluation(Split split) const override {
    return std::make_shared<ImageDataset>(records_, subsets_[static_cast<size_t>(split)], evaluation_);
  }

 private:
  std::shared_ptr<const ImageRecords> records_;
  Pipeline training_;
  Pipeline evaluation_;
  std::optional<int64_t> epoch_size_;
  std::vector<Subset> subsets_;
};

}  // namespace

std::unique_ptr<DataSource> make_image_source(ImageRecords records, const SplitOptions& splits,
                                              const TransformOptions& transforms) {
  return std::make_unique<ImageSource>(std::move(records), splits, transforms);
}

}  // namespace stoker
