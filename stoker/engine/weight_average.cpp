#include "stoker/engine/weight_average.h"

#include <algorithm>
#include <span>

namespace stoker {

WeightAverage::WeightAverage(const ParameterStore& parameters, const NamedTensors& buffers, double decay)
    : decay_(decay), values_(parameters.values().new_zeros({parameters.owned_size()})) {
  for (const ParameterStore::Bucket& bucket : parameters.buckets())
    pairs_.emplace_back(parameters.owned_values(bucket), slice(values_, bucket.local));
  for (const auto& [name, buffer] : buffers) {
    if (buffer.is_floating_point())
      pairs_.emplace_back(buffer, buffers_.emplace_back(name + "." + kState, at::zeros_like(buffer)).second);
  }
}

void WeightAverage::update(int64_t number) const {
  const double share = std::max(1 - decay_, 9 / static_cast<double>(8 + number));
  const size_t buckets = pairs_.size() - buffers_.size();
  for (const auto& [current, kept] : std::span(pairs_).first(buckets)) kept.lerp_(current, share);
  for (const auto& [current, kept] : std::span(pairs_).subspan(buckets)) update_running_mean(kept, current, share);
}

void WeightAverage::swap() const {
  for (const auto& [current, kept] : pairs_) {
    const at::Tensor before = current.clone();
    current.copy_(kept);
    kept.copy_(before);
  }
}

}  // namespace stoker
