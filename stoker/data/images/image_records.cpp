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

  bool fetch(int64_t index, const Pipeline& pipeline, Random random, Image& image) const override {
    const ImageRecords::Record& record = records_[static_cast<size_t>(index)];
    image.reshape(set_->channels, set_->size);
    kernels::simd::pixel_kernels().from_planes(reinterpret_cast<const uint8_t*>(record.planes.data()),
                                               image.size.area(), image.channels, image.values.data());
    pipeline.apply(image, random);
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

}  // namespace

std::unique_ptr<DataSource> make_image_source(ImageRecords records, const SplitOptions& splits,
                                              const TransformOptions& transforms) {
  const auto shared = std::make_shared<const ImageRecords>(std::move(records));
  Crc32c checksum;
  for (const auto& file : shared->files) checksum.add(*file);
  ImageSet set{shared->channels, {shared->size}, shared->classes, checksum.hex(), splits.epoch_size};
  for (const Split split : {Split::kTrain, Split::kEval, Split::kTest}) {
    Subset subset = splits.select(split, std::ssize(shared->train), std::ssize(shared->test));
    set.splits.at(static_cast<size_t>(split)) = {std::make_shared<RecordStore>(shared, subset.from_test),
                                                 std::move(subset.indices)};
  }
  return make_image_source(std::move(set), transforms);
}

}  // namespace stoker
