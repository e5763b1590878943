#include "stoker/parallel/data_parallel.h"

#include "stoker/parallel/replicated.h"
#include "stoker/parallel/zero12.h"
#include "stoker/parallel/zero3.h"

namespace stoker {

std::unique_ptr<DataParallel> DataParallel::make(const ParameterStore& parameters, std::vector<BlockParameters> blocks,
                                                 const ParallelOptions& options, BucketHook on_reduced) {
  if (parameters.shards_values())
    return std::make_unique<Zero3>(parameters, blocks, options.wire, std::move(on_reduced));
  if (parameters.shards_updates())
    return std::make_unique<Zero12>(parameters, std::move(blocks), options, std::move(on_reduced));
  return std::make_unique<Replicated>(parameters, std::move(blocks), options, std::move(on_reduced));
}

int64_t bytes_of(const ParameterStore::Bucket& bucket, const ParameterStore& parameters) {
  return bucket.range.size() * parameters.values().element_size();
}

traffic::Cost on_wire(traffic::Cost cost, WireDtype wire, const ParameterStore& parameters) {
  if (wire == WireDtype::kBf16) cost.bytes = cost.bytes * 2 / parameters.values().element_size();
  return cost;
}

}  // namespace stoker
