// Forward passes alone, which need no timetable: every rank goes through the same list, and does what is its own.
#include <algorithm>

#include "stoker/engine/executor.h"

namespace stoker {
namespace {

constexpr int64_t kNoBlock = std::numeric_limits<int64_t>::max();

}  // namespace

std::vector<Scores> Executor::evaluate(const Batch& batch) {
  std::vector<Scores> scores;
  std::vector<Errand> errands;
  for (const int64_t block : Range{0, std::ssize(model_.blocks())}.numbers()) {
    errands.emplace_back(block, [&, block](const Tensors& inputs) {
      Tensors outputs = passes_.forward({block, block + 1}, inputs);
      if (block + 1 < std::ssize(model_.blocks())) return outputs;
      scores.push_back(passes_.score(outputs, batch, /*for_review=*/true));
      return Tensors();
    });
  }
  run(errands, task_.inputs(batch));

  const Scoped policy(passes_.policy());
  const Scoped guide(Guide{[this](const std::vector<Stop>& stops) { return lead_tour(stops); }});
  scores.push_back(task_.exercise(model_, batch));
  return scores;
}

void Executor::finish_evaluating() {
  await_turn(kNoBlock);
  post_.flush();
}

/// The result is on the rank that has the last errand's block.
Tensors Executor::run(const std::vector<Errand>& errands, Tensors values) {
  const int64_t own = mesh().pipeline.rank();
  int64_t carrier = stages_.rank_of_block(errands.front().first);
  for (const Errand& errand : errands) {
    await_turn(errand.first);
    const int64_t holder = stages_.rank_of_block(errand.first);
    if (carrier != holder && own == carrier) post_.send(std::exchange(values, {}), {holder});
    if (carrier != holder && own == holder) values = post_.receive({carrier});
    if (own == holder)
      shards_.with_weights({errand.first}, [&] { values = shards_.outlasting(errand.first, errand.second(values)); });
    carrier = holder;
  }
  return values;
}

at::Tensor Executor::lead_tour(const std::vector<Stop>& stops) {
  const std::vector<Model::Block>& blocks = model_.blocks();
  std::vector<Errand> errands;
  for (const Stop& stop : stops) {
    const auto block = std::ranges::find(blocks, stop.block, [](const Model::Block& one) { return one.module.get(); });
    if (block == blocks.end()) throw Error("tour: a stop must name the module of a block; got {}", stop.block->name());
    errands.emplace_back(block - blocks.begin(),
                         [&](const Tensors& values) { return Tensors{stop.change(values[0])}; });
  }
  const Tensors result = run(errands, {at::Tensor()});

  const Group& ranks = mesh().pipeline;
  const int64_t last = stages_.rank_of_block(errands.back().first);
  if (ranks.rank() != last) return post_.receive({last}).at(0);
  for (const int64_t rank : Range{0, ranks.size()}.numbers()) {
    if (rank != last) post_.send(result, {rank});
  }
  return result.at(0);
}

/// Under ZeRO 3 the data ranks gather each block together, but they may have come to different ones: their
/// translations differ in length. So the earliest block that any waits for goes first, and the others lend a hand.
void Executor::await_turn(int64_t block) {
  while (parameters_.shards_values()) {
    const auto earliest = std::ranges::min(mesh().world.gather(block)).get<int64_t>();
    if (earliest == block) return;
    if (stages_.rank_of_block(earliest) == mesh().pipeline.rank()) shards_.with_weights({earliest}, [] {});
  }
}

}  // namespace stoker
