#include "stoker/trainer/loaded_batch.h"

#include <algorithm>
#include <cmath>

namespace stoker {
namespace {

enum Count : uint8_t { kFailures, kSamples, kDenominators };

}  // namespace

LoadedBatch LoadedBatch::next_of(Loader& loader, const Task& task) {
  LoadedBatch loaded;
  try {
    loaded.batch = loader.next();
    loaded.denominators = task.denominators(loaded.batch);
  } catch (const std::exception&) {
    loaded.failure = std::current_exception();
  }
  return loaded;
}

std::vector<double> LoadedBatch::counts(const Mesh& mesh, size_t loss_terms) const {
  std::vector<double> own(kDenominators + loss_terms);
  if (failure || denominators.size() != loss_terms) {
    own[kFailures] = 1;
  } else if (mesh.reports()) {
    own[kSamples] = static_cast<double>(batch.size());
    std::ranges::copy(denominators, own.begin() + kDenominators);
  }
  return own;
}

void LoadedBatch::set_global(const std::vector<double>& sums) {
  if (sums[kFailures] == 0)
    global = {.samples = std::llround(sums[kSamples]), .denominators = {sums.begin() + kDenominators, sums.end()}};
}

}  // namespace stoker
