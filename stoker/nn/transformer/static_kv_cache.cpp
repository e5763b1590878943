#include "stoker/nn/transformer/static_kv_cache.h"

#include "stoker/runtime/tensors.h"

namespace stoker::nn {

StaticKvCache::StaticKvCache(const std::vector<int64_t>& capacities) {
  for (const int64_t capacity : capacities) {
    used_.push_back({capacity_, capacity_});
    capacity_ += capacity;
  }
}

void StaticKvCache::begin_step(const std::vector<int64_t>& new_tokens) {
  std::vector<int64_t> rows;
  std::vector<int64_t> starts;
  std::vector<int64_t> ends;
  for (size_t i = 0; i < used_.size(); ++i) {
    if (new_tokens.at(i) == 0) continue;
    Range& used = used_[i];
    for (int64_t token = 0; token < new_tokens[i]; ++token) rows.push_back(used.end++);
    TORCH_CHECK(used.end <= (i + 1 < used_.size() ? used_[i + 1].begin : capacity_), "the KV cache is full");
    starts.push_back(used.begin);
    ends.push_back(used.end);
  }
  std::tie(new_rows_, starts_, ends_) = std::tuple(at::tensor(rows), at::tensor(starts), at::tensor(ends));
  ++steps_;
}

kernels::CachedKeys StaticKvCache::append(const void* layer, const at::Tensor& keys_and_values) {
  at::Tensor& buffer = buffers_[layer];
  if (!buffer.defined()) buffer = keys_and_values.new_empty({capacity_, keys_and_values.size(1)});
  new_rows_ = upload(new_rows_, buffer.device());
  return {buffer.index_copy_(0, new_rows_, keys_and_values), starts_, ends_};
}

}  // namespace stoker::nn
