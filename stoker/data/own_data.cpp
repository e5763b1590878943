#include "stoker/data/own_data.h"

#include "stoker/data/tensor_samples.h"
#include "stoker/data/tensor_schema.h"
#include "stoker/formats/checksum.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

Batch to_batch(const Tensors& tensors) {
  Batch batch;
  for (size_t i = 0; i < tensors.size(); ++i)
    batch.tensors.emplace_back(i + 1 < tensors.size() ? fmt::format("input{}", i) : "target", tensors[i]);
  return batch;
}

void expect_input_and_target(const Tensors& tensors) {
  if (tensors.size() < 2) throw InputError("samples need an input and a target; got {} tensors", tensors.size());
}

void add_to_checksum(Crc32c& checksum, const at::Tensor& dense) {
  checksum.add({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
}

class GetterSamples final : public SplitPart {
 public:
  GetterSamples(int64_t size, Samples::Getter get) : size_(size), get_(std::move(get)) {}

  int64_t size() const override { return size_; }
  /// Covers the size and a few evenly spaced samples. If reading those twice gives different values, as with random
  /// augmentation, it covers only the size.
  std::string fingerprint() const override {
    constexpr int64_t kProbes = 64;
    const auto probe = [&] {
      Crc32c checksum;
      for (int64_t i = 0; i < std::min(kProbes, size_); ++i) {
        for (const at::Tensor& tensor : get_(i * size_ / std::min(kProbes, size_), Random(0)))
          add_to_checksum(checksum, tensor.detach().cpu().contiguous());
      }
      return checksum.hex();
    };
    const std::string contents = probes_contents_ ? probe() : "";
    return std::to_string(size_) + (probes_contents_ && contents == probe() ? contents : "");
  }

  /// Returns a copy whose fingerprint covers only the size, as it did in format 1.
  std::shared_ptr<GetterSamples> with_size_fingerprint() const {
    auto copy = std::make_shared<GetterSamples>(*this);
    copy->probes_contents_ = false;
    return copy;
  }

  Batch load(std::span<const Slot> slots) const override {
    if (slots.empty()) return load(std::array{Slot{0, Random(0)}}).slice(0, 0);
    std::vector<Tensors> samples(slots.size());
    at::parallel_for(0, std::ssize(slots), 1, [&](int64_t begin, int64_t end) {
      for (auto i = static_cast<size_t>(begin); std::cmp_less(i, end); ++i)
        expect_input_and_target(samples[i] = get_(slots[i].index, slots[i].random));
    });
    Tensors columns;
    for (size_t column = 0; column < samples.front().size(); ++column) {
      Tensors cells;
      for (const Tensors& sample : samples) {
        if (sample.size() != samples.front().size() || sample[column].sizes() != samples.front()[column].sizes()) {
          throw InputError("samples {} and {} differ in the shapes of their tensors; pad or crop them alike",
                           slots.front().index, slots[cells.size()].index);
        }
        cells.push_back(sample[column].detach());
      }
      columns.push_back(at::stack(cells));
    }
    return to_batch(columns);
  }

 private:
  int64_t size_;
  Samples::Getter get_;
  bool probes_contents_ = true;
};

}  // namespace

Samples::Samples(std::initializer_list<at::Tensor> tensors) {
  expect_input_and_target(tensors);
  dataset_ = std::make_shared<TensorSamples>(to_batch(tensors).tensors);
}

Samples::Samples(int64_t size, const Getter& get) : dataset_(std::make_shared<GetterSamples>(size, get)) {}

std::unique_ptr<DataSource> OwnData::build(const DataSource::Context& context) const {
  if (!train.dataset() || train.dataset()->size() <= 0) throw OptionError("train", "must have samples");
  const auto part = [&](const Samples& split) -> std::shared_ptr<const SplitPart> {
    const auto* getter_samples = dynamic_cast<const GetterSamples*>(split.dataset().get());
    if (getter_samples != nullptr && began_in_format_1(context.saved)) return getter_samples->with_size_fingerprint();
    return std::static_pointer_cast<const SplitPart>(split.dataset());
  };
  SplitParts parts{part(train), part(eval)};
  if (test.dataset()) parts.read_test = [samples = part(test)] { return samples; };
  Json schema = TensorSchema::of(parts.train->load({})).json();
  schema["kind"] = kName;
  return make_split_source(schema, parts, splits, context);
}

}  // namespace stoker
