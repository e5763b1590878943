#include "stoker/kernels/sequence_layout.h"

#include "stoker/kernels/checks.h"
#include "stoker/runtime/tensors.h"

namespace stoker::kernels {

SequenceLayout::SequenceLayout(at::Tensor offsets)
    : offsets_(std::move(offsets)), on_device_(std::make_shared<OnDevice>()) {
  expect("SequenceLayout", "the offsets", offsets_, {std::max<int64_t>(1, offsets_.numel())}, at::kLong);
  if (count() < 1) return;
  const auto [shortest, longest] = offsets_.diff().aminmax();
  shortest_ = shortest.item<int64_t>();
  longest_ = longest.item<int64_t>();
}

at::Tensor SequenceLayout::positions() const {
  const at::Tensor start_of_row = starts().repeat_interleave(offsets_.diff());
  return at::arange(start_of_row.numel(), at::kLong) - start_of_row;
}

const at::Tensor& SequenceLayout::offsets_on(at::Device device) const {
  at::Tensor& copy = on_device_->offsets;
  if (!copy.defined() || copy.device() != device) copy = upload(offsets_.to(at::kInt), device);
  return copy;
}

const SequenceLayout::Padding& SequenceLayout::padding_on(at::Device device) const {
  Padding& padding = on_device_->padding;
  if (padding.rows.defined() && padding.rows.device() == device) return padding;
  const at::Tensor place = at::arange(longest_, at::kLong);
  const at::Tensor is_token = place < offsets_.diff().unsqueeze(1);
  padding = {upload((starts().unsqueeze(1) + place) * is_token, device), upload(is_token, device),
             upload(is_token.flatten().nonzero().flatten(), device)};
  return padding;
}

}  // namespace stoker::kernels
