#include "stoker/parallel/data_parallel.h"

#include "stoker/parallel/replicated.h"
#include "stoker/parallel/zero12.h"
#include "stoker/parallel/zero3.h"

namespace stoker {

std::unique_ptr<DataParallel> DataParallel::make(const ParameterStore& parameters, std::vector<BlockParameters> blocks,
                                                 const ParallelOptions& options) {
  if (parameters.shards_values()) return std::make_unique<Zero3>(parameters, blocks, options.wire);
  if (parameters.shards_updates()) return std::make_unique<Zero12>(parameters, std::move(blocks), options);
  return std::make_unique<Replicated>(parameters, std::move(blocks), options);
}

int64_t bytes_of(const ParameterStore::Bucket& bucket, const ParameterStore& parameters) {
  return bucket.range.size() * parameters.values().element_size();
}

int64_t gradient_bytes_sent(int64_t bytes, WireDtype wire, const ParameterStore& parameters) {
  return wire == WireDtype::kBf16 ? bytes * 2 / parameters.values().element_size() : bytes;
}

}  // namespace stoker
