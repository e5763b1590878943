#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/base/range.h"

namespace stoker {

/// How a batch is shared out. It is cut into consecutive rounds of `ranks` × `micro_batch_size` samples, and each
/// round is divided evenly among the ranks. So a rank's part of a round may be empty.
struct Partition {
  struct Round {
    Range all;  ///< Positions in the batch.
    Range own;
  };

  int64_t rank = 0;
  int64_t ranks = 1;
  std::optional<int64_t> micro_batch_size;  ///< Without one, the batch is a single round.

  std::vector<Round> rounds(int64_t batch_size) const {
    const int64_t size = ranks * std::min(batch_size, micro_batch_size.value_or(batch_size));
    std::vector<Round> rounds;
    for (int64_t begin = 0; begin < batch_size; begin += size) {
      const Range all{begin, std::min(begin + size, batch_size)};
      rounds.push_back({all, all.part(rank, ranks)});
    }
    return rounds;
  }
};

}  // namespace stoker
