#pragma once

#include <optional>
#include <vector>

#include "stoker/base/byte_size.h"
#include "stoker/base/duration.h"
#include "stoker/base/options.h"
#include "stoker/comm/transport.h"
#include "stoker/optim/parameter_store.h"

namespace stoker {

struct ParallelOptions {
  std::optional<int64_t> data;
  int64_t zero = 0;
  ByteSize bucket_size{4'000'000};
  std::vector<int64_t> bucket_splits;
  bool overlap = true;
  Wire wire = Wire::kExact;
  Duration timeout{10, Duration::Unit::kMinutes};

  void describe(Fields& fields);
  void complete() const;

  Sharding sharding(int64_t rank, int64_t ranks) const { return {rank, ranks, zero, bucket_size.bytes, bucket_splits}; }
};

}  // namespace stoker
