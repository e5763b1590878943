#include "stoker/kernels/weight.h"

#include <algorithm>
#include <limits>

namespace stoker::kernels {

at::Tensor placeholder(at::IntArrayRef shape, const at::TensorOptions& options) {
  const at::Tensor tensor = at::empty_strided(shape, std::vector<int64_t>(shape.size(), 0), options);
  return tensor.fill_(tensor.is_floating_point() ? std::numeric_limits<float>::quiet_NaN() : 0);
}

bool is_placeholder(const at::Tensor& tensor) {
  return tensor.dim() > 0 && std::ranges::count(tensor.strides(), 0) == tensor.dim();
}

struct Weight::State {
  StorageFormat storage = StorageFormat::kFull;
  at::Tensor scales;
  at::Tensor half_copy;
  std::optional<PackedMatrix> packed;
  Role hooked_role = Role::kOther;
  BackwardHook hook;
};

QuantizedMatrix QuantizedMatrix::of(const at::Tensor& matrix) {
  const at::Tensor values = matrix.to(at::kFloat);
  const at::Tensor scales = (values.abs().amax(1) / 127).clamp_min(std::numeric_limits<float>::min());
  return {(values / scales.unsqueeze(1)).round().to(at::kChar), scales};
}

Weight Weight::shared(at::Tensor tensor) {
  Weight weight(std::move(tensor));
  weight.state_ = std::make_shared<State>();
  return weight;
}

StorageFormat Weight::storage() const { return state_ ? state_->storage : StorageFormat::kFull; }

void Weight::set_storage(StorageFormat format) const {
  if (state_) state_->storage = format;
}

at::Tensor Weight::scales() const { return state_ ? state_->scales : at::Tensor(); }

void Weight::set_scales(at::Tensor scales) const {
  if (state_) state_->scales = std::move(scales);
}

at::Tensor Weight::as(at::ScalarType type) const {
  if (const PackedMatrix* matrix = packed()) return matrix->unpacked().to(type);
  if (has_only_half_copy()) return state_->half_copy.detach().to(type);
  if (!tensor_.defined() || tensor_.scalar_type() == type) return tensor_;
  if (state_ && state_->half_copy.defined() && state_->half_copy.scalar_type() == type)
    return state_->half_copy.detach();
  return (storage() == StorageFormat::kInt8 ? QuantizedMatrix{tensor_, scales()}.values() : tensor_.detach()).to(type);
}

void Weight::set_half_copy(at::Tensor copy) const {
  if (state_) state_->half_copy = std::move(copy);
}

bool Weight::has_only_half_copy() const { return state_ && state_->half_copy.defined() && is_placeholder(tensor_); }

const PackedMatrix* Weight::packed() const { return state_ && state_->packed ? &*state_->packed : nullptr; }

void Weight::set_packed(std::optional<PackedMatrix> packed) const {
  if (state_) state_->packed = std::move(packed);
}

void Weight::set_hook(Role role, BackwardHook hook) const {
  if (!state_) return;
  state_->hooked_role = role;
  state_->hook = std::move(hook);
}

bool Weight::has_hook(Role role) const {
  return state_ && state_->hook && state_->hooked_role == role && at::GradMode::is_enabled();
}

at::Tensor Weight::observe(at::Tensor output, WeightUse use, std::optional<Range> columns) const {
  if (!has_hook(use.role)) return output;
  use.input = use.input.detach();
  output.register_hook(
      [hook = state_->hook, use = std::make_shared<WeightUse>(std::move(use)), columns](const at::Tensor& gradient) {
        if (gradient.defined()) hook(*use, columns ? gradient.narrow(-1, columns->begin, columns->size()) : gradient);
        use->input.reset();  // The hook lives as long as the whole graph, which should not keep the input.
      });
  return output;
}

}  // namespace stoker::kernels
