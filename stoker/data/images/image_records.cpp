#include "stoker/data/images/image_records.h"

#include "stoker/data/images/image_source.h"
#include "stoker/formats/base64.h"
#include "stoker/formats/checksum.h"
#include "stoker/kernels/cpu/simd/pixels.h"

namespace stoker {
namespace {

class RecordStore final : public ImageStore {
 public:
  RecordStore(std::shared_ptr<const ImageRecords> set, bool is_test)
      : set_(std::move(set)), records_(is_test ? set_->test : set_->train) {}

  int64_t label(int64_t index) const override { return records_[static_cast<size_t>(index)].label; }

  bool fetch(int64_t index, const Pipeline& pipeline, const Slot& slot, Image& image) const override {
    const ImageRecords::Record& record = records_[static_cast<size_t>(index)];
    image.reshape(set_->channels, set_->size);
    kernels::simd::pixel_kernels().from_planes(reinterpret_cast<const uint8_t*>(record.planes.data()),
                                               image.size.area(), image.channels, image.values.data());
    pipeline.apply(image, slot);
    return true;
  }

  Json preview(int64_t index) const override {
    return {{"height", set_->size.height},
            {"width", set_->size.width},
            {"planes", to_base64(records_[static_cast<size_t>(index)].planes)}};
  }

 private:
  std::shared_ptr<const ImageRecords> set_;
  std::span<const ImageRecords::Record> records_;
};

Labels labels_of(const ImageRecords& set, const std::vector<ImageRecords::Record>& records) {
  Labels labels{set.classes};
  for (const ImageRecords::Record& record : records) labels.of_samples.push_back(record.label);
  return labels;
}

/// Splits the records as format 1 did: the holdout is a random fraction that is not stratified by class.
std::pair<Subset, Subset> divide_as_in_format_1(const SplitPlan& plan, int64_t size) {
  const int64_t count = plan.divide({}).second.size();
  const Subset order({0, size}, size);
  std::vector<int64_t> kept;
  std::vector<int64_t> held;
  for (int64_t i = 0; i < size; ++i) (order[i] < count ? held : kept).push_back(i);
  return {Subset(kept), Subset(held)};
}

}  // namespace

std::unique_ptr<DataSource> make_image_source(ImageRecords records, const SplitOptions& splits,
                                              const TransformOptions& transforms, const DataSource::Context& context) {
  const auto shared = std::make_shared<const ImageRecords>(std::move(records));
  const int64_t size = std::ssize(shared->train);
  const SplitPlan plan(splits, context, size, {.read_test = shared->test.empty() ? std::function<void()>() : [] {}});
  const Labels labels = labels_of(*shared, shared->train);
  const auto [kept, held] = began_in_format_1(context.saved) ? divide_as_in_format_1(plan, size) : plan.divide(labels);
  const auto train = std::make_shared<RecordStore>(shared, /*is_test=*/false);
  const auto test = [shared, plan](Split split) {
    return ImageSet::Part{
        std::make_shared<RecordStore>(shared, /*is_test=*/true),
        plan.limit(split, Subset(Range{0, std::ssize(shared->test)}), labels_of(*shared, shared->test))};
  };

  Crc32c checksum;
  for (const auto& file : shared->files) checksum.add(*file);
  return make_image_source(
      {.channels = shared->channels,
       .sizes = {shared->size},
       .classes = shared->classes,
       .epoch_size = splits.epoch_size,
       .plan = plan.schema(),
       .fingerprint = [checksum](const fs::path& /*file*/) { return checksum.hex(); },
       .train = {train, plan.limit(Split::kTrain, kept, labels)},
       .eval = plan.holdout() ? ImageSet::Part{train, plan.limit(Split::kEval, held, labels)} : test(Split::kEval),
       .test = [test] { return test(Split::kTest); }},
      transforms);
}

}  // namespace stoker
