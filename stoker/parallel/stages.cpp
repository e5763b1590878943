#include "stoker/parallel/stages.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace stoker {
namespace {

std::vector<int64_t> parameters_by_block(const Model& model) {
  std::vector<int64_t> counts;
  for (const Model::Block& block : model.blocks()) {
    counts.push_back(0);
    for (const at::Tensor& parameter : block.uses()) counts.back() += parameter.numel();
  }
  return counts;
}

std::vector<int64_t> stage_sizes(const Model& model, const ParallelOptions& parallel,
                                 const std::vector<int64_t>& costs) {
  const int64_t blocks = std::ssize(model.blocks());
  const int64_t count = parallel.pipeline * parallel.stages_on_a_rank();
  if (count == 1) return {blocks};
  if (count > blocks) {
    throw OptionError("pipeline", "makes {} stages, but the model has only {} block{}; use fewer, or parallel.zero=3",
                      count, blocks, blocks == 1 ? "" : "s");
  }
  if (!parallel.stages) return balance(costs.empty() ? parameters_by_block(model) : costs, count);
  if (std::reduce(parallel.stages->begin(), parallel.stages->end()) != blocks)
    throw OptionError("stages", "must add up to the model's {} blocks; got {}", blocks, *parallel.stages);
  return *parallel.stages;
}

void check_sequence_ranks(const Model& model, const ParallelOptions& parallel) {
  if (parallel.sequence == 1) return;
  if (!model.heads) {
    throw OptionError("sequence",
                      "must be 1, since only Stoker's own transformers can divide their tokens; got {}. Use "
                      "parallel.data, or train.recompute=all to save memory",
                      parallel.sequence);
  }
  const int64_t fewest = model.heads->keys / parallel.tensor * (model.heads->queries / model.heads->keys);
  if (parallel.sequence > fewest) {
    throw OptionError("sequence",
                      "must be at most {}, so that each rank gets one of the model's {} attention heads{}; got {}",
                      fewest, model.heads->queries, parallel.tensor > 1 ? ", which parallel.tensor also divides" : "",
                      parallel.sequence);
  }
}

}  // namespace

Stages::Stages(const Model& model, const ParallelOptions& parallel, const std::vector<int64_t>& costs)
    : ranks_(parallel.pipeline) {
  if (parallel.tensor > 1 && std::ranges::none_of(model.parameters(), &nn::Parameter::is_split)) {
    throw OptionError(
        "tensor",
        "must be 1, since this model has no layers that can be split; got {}. Use parallel.pipeline or parallel.zero=3",
        parallel.tensor);
  }
  check_sequence_ranks(model, parallel);
  for (int64_t begin = 0; const int64_t size : stage_sizes(model, parallel, costs)) {
    blocks_.push_back({begin, begin + size});
    begin += size;
  }
}

std::vector<int64_t> Stages::sizes() const {
  std::vector<int64_t> all;
  std::ranges::transform(blocks_, std::back_inserter(all), &Range::size);
  return all;
}

int64_t Stages::rank_of_block(int64_t block) const {
  return rank_of_stage(std::ranges::upper_bound(blocks_, block, {}, &Range::end) - blocks_.begin());
}

std::vector<int64_t> Stages::blocks_of_rank(int64_t rank) const {
  std::vector<int64_t> own = Range{0, blocks_.back().end}.numbers();
  std::erase_if(own, [&](int64_t block) { return rank_of_block(block) != rank; });
  return own;
}

std::vector<int64_t> balance(const std::vector<int64_t>& costs, int64_t count) {
  struct Cut {
    // The highest cost of a part, then the sum of squares to break ties.
    std::pair<double, double> cost_key{HUGE_VAL, 0};
    std::vector<int64_t> sizes;
  };
  // best[n] is the best way to cut the first n costs into as many parts as there are so far.
  std::vector<Cut> best(costs.size() + 1);
  best.front().cost_key.first = 0;
  for (int64_t part = 0; part < count; ++part) {
    std::vector<Cut> next(best.size());
    for (size_t begin = 0; begin < costs.size(); ++begin) {
      double cost = 0;
      for (size_t end = begin + 1; end <= costs.size(); ++end) {
        cost += static_cast<double>(costs[end - 1]);
        const std::pair cost_key{std::max(best[begin].cost_key.first, cost), best[begin].cost_key.second + cost * cost};
        if (cost_key >= next[end].cost_key) continue;
        next[end] = {cost_key, best[begin].sizes};
        next[end].sizes.push_back(static_cast<int64_t>(end - begin));
      }
    }
    best = std::move(next);
  }
  return best.back().sizes;
}

std::vector<BlockParameters> parameters_of_blocks(const Model& model, const Stages& stages, int64_t rank) {
  std::vector<BlockParameters> blocks(model.blocks().size());
  for (const int64_t index : stages.blocks_of_rank(rank))
    blocks[static_cast<size_t>(index)] = {model.block(index).module->parameters(), model.block(index).borrowed};
  return blocks;
}

Sharding shard(const Model& model, const Stages& stages, const Mesh& mesh, const ParallelOptions& parallel) {
  Sharding sharding{mesh, parallel.zero, parallel.bucket_size.bytes, parallel.bucket_splits};
  sharding.offloads = parallel.offload == Offloading::kOptimizer;
  const bool is_by_block = parallel.zero == 3 && mesh.replicas.size() > 1;
  if (is_by_block) sharding.bucket_bytes = Sharding().bucket_bytes;

  std::map<const void*, std::set<int64_t>> users;
  for (int64_t number = 0; const Model::Block& block : model.blocks()) {
    for (const at::Tensor& parameter : block.uses()) users[parameter.unsafeGetTensorImpl()].insert(number);
    ++number;
  }
  std::map<std::set<int64_t>, Group> ties;
  for (int64_t spare_unit = std::ssize(model.blocks()); const nn::Parameter& parameter : model.parameters()) {
    const std::set<int64_t>& blocks = users.at(parameter.tensor.unsafeGetTensorImpl());
    std::set<int64_t> ranks;
    for (const int64_t block : blocks) ranks.insert(stages.rank_of_block(block));
    Placement& placement = sharding.placement[parameter.name];
    placement.is_held = ranks.contains(mesh.pipeline.rank());
    if (is_by_block) placement.unit = blocks.size() == 1 ? *blocks.begin() : spare_unit++;
    if (ranks.size() == 1) continue;
    if (!ties.contains(ranks)) ties[ranks] = mesh.pipeline.select({ranks.begin(), ranks.end()});
    placement.unit = spare_unit++;
    placement.holders = ties[ranks];
  }
  return sharding;
}

}  // namespace stoker
