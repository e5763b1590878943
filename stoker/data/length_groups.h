#pragma once

#include <vector>

#include "stoker/base/range.h"
#include "stoker/data/batch_size.h"
#include "stoker/data/dataset.h"

namespace stoker {

/// Groups samples of similar length into batches.
///
/// An epoch is a sequence of positions ("places") that runs from the longest samples to the shortest, and each length
/// gets a proportional number of them. The batches are fixed ranges of these positions. Between epochs, only two things
/// change: which sample of a given length fills which of that length's positions, and the order of the batches. All
/// epochs therefore have the same number of steps and samples.
class LengthGroups {
 public:
  /// The samples of one length. Lengths with too few samples to get a position of their own are merged with the next.
  struct Stratum {
    Range members;  ///< The samples, as arguments for `member`.
    Range places;   ///< The positions in an epoch that those samples fill.
  };

  /// Plans the batches for an epoch of `places` samples.
  LengthGroups(const Dataset& dataset, int64_t places, BatchSize size);

  /// Returns the range of positions of each batch, starting with the batch that has the longest samples.
  const std::vector<Range>& batches() const { return batches_; }
  const Stratum& stratum_at(int64_t place) const;
  /// Returns the index of the sample at position `rank` when all samples are sorted by decreasing length.
  int64_t member(int64_t rank) const { return order_[static_cast<size_t>(rank)]; }

 private:
  std::vector<int32_t> order_;
  std::vector<Stratum> strata_;
  std::vector<Range> batches_;
};

}  // namespace stoker
