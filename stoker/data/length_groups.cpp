#include "stoker/data/length_groups.h"

#include <algorithm>
#include <limits>
#include <map>

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker {

LengthGroups::LengthGroups(const Dataset& dataset, int64_t places, BatchSize size) {
  if (constexpr int32_t kMost = std::numeric_limits<int32_t>::max(); dataset.size() > kMost)
    throw InputError("at most {} samples can be grouped by length; set data.limit.train", format_count(kMost));
  std::map<int64_t, std::vector<int32_t>, std::greater<>> by_length;
  for (int32_t index = 0; index < dataset.size(); ++index) by_length[dataset.length(index)].push_back(index);

  Stratum last;
  for (const auto& [length, indices] : by_length) {
    order_.insert(order_.end(), indices.begin(), indices.end());
    const Range share{last.places.end, std::ssize(order_) * places / dataset.size()};
    if (!share.empty()) last = strata_.emplace_back(Range{last.members.end, std::ssize(order_)}, share);
  }

  for (int64_t place = 0; place < places; place = batches_.back().end) {
    const int64_t longest = dataset.length(member(stratum_at(place).members.begin));
    batches_.push_back({place, std::min(places, place + size.samples_of_length(longest))});
  }
}

const LengthGroups::Stratum& LengthGroups::stratum_at(int64_t place) const {
  return *std::ranges::partition_point(strata_, [&](const Stratum& stratum) { return stratum.places.end <= place; });
}

}  // namespace stoker
