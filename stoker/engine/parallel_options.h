#pragma once

#include <optional>
#include <vector>

#include "stoker/base/byte_size.h"
#include "stoker/base/duration.h"
#include "stoker/base/options.h"
#include "stoker/comm/transport.h"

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
};

}  // namespace stoker
