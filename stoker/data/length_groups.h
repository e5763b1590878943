#pragma once

#include <vector>

#include "stoker/base/range.h"
#include "stoker/data/batch_size.h"
#include "stoker/data/dataset.h"

namespace stoker {

/// Batches of samples that are about equally long.
///
/// An epoch is a row of places, from the longest samples to the shortest, and each length gets its share of them.
/// The batches are fixed stretches of that row. What changes between epochs is which sample of a length takes which
/// of its places, and the order of the batches. So all epochs have equally many steps and samples.
class LengthGroups {
 public:
  /// The samples of one length, or of several if there are too few for a place of their own.
  struct Stratum {
    Range members;  ///< See `member`.
    Range places;
  };

  LengthGroups(const Dataset& dataset, int64_t places, BatchSize size);

  /// The one with the longest samples first.
  const std::vector<Range>& batches() const { return batches_; }
  const Stratum& stratum_at(int64_t place) const;
  /// The index of the sample that is this far along, by falling length.
  int64_t member(int64_t rank) const { return order_[static_cast<size_t>(rank)]; }

 private:
  std::vector<int32_t> order_;
  std::vector<Stratum> strata_;
  std::vector<Range> batches_;
};

}  // namespace stoker
