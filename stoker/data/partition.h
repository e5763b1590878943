#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/base/range.h"

namespace stoker {

/// How a global batch is divided among data-parallel ranks. The batch is cut into consecutive micro-batches of
/// `ranks` × `micro_batch_size` samples, and each of those is divided evenly among the ranks. A rank's part of the last
/// micro-batch may be empty.
struct Partition {
  /// One micro-batch, as positions in the global batch.
  struct MicroBatch {
    Range all;  ///< The samples of all ranks.
    Range own;  ///< The samples of this rank.
  };

  int64_t rank = 0;
  int64_t ranks = 1;
  std::optional<int64_t> micro_batch_size;  ///< Samples on each rank. If it is empty, the batch is one micro-batch.

  /// Returns the micro-batches of a global batch of `batch_size` samples, in order.
  std::vector<MicroBatch> micro_batches(int64_t batch_size) const {
    const int64_t size = ranks * std::min(batch_size, micro_batch_size.value_or(batch_size));
    std::vector<MicroBatch> result;
    for (int64_t begin = 0; begin < batch_size; begin += size) {
      const Range all{begin, std::min(begin + size, batch_size)};
      result.push_back({all, all.part(rank, ranks)});
    }
    return result;
  }
};

}  // namespace stoker
