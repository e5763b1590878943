#include "stoker/engine/forecast.h"

#include <algorithm>
#include <cmath>

#include "stoker/comm/traffic.h"
#include "stoker/engine/reducer.h"
#include "stoker/engine/timetable.h"

namespace stoker {
namespace {

int64_t bytes_of(const at::Tensor& tensor) { return static_cast<int64_t>(tensor.nbytes()); }

int64_t bytes_of(const NamedTensors& tensors) {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += bytes_of(tensor);
  return bytes;
}

int64_t trained_bytes(const Tensors& parameters) {
  int64_t bytes = 0;
  for (const at::Tensor& parameter : parameters) bytes += parameter.requires_grad() ? bytes_of(parameter) : 0;
  return bytes;
}

/// While the block that owns these `parameters` runs backward. Buckets leave from last to first. Under ZeRO 2 one takes
/// memory as soon as it begins to fill, and a gradient takes its own until it has been copied there.
int64_t bytes_in_flight_during(const Tensors& parameters, const ParameterStore& store) {
  const std::vector<size_t> filling = store.buckets_of(parameters);
  if (filling.empty() || store.shards_values()) return 0;
  const int64_t sent = bytes_in_flight(store, filling.front() + 1);
  if (!store.shards_gradients()) return sent;
  int64_t largest = 0;
  for (const at::Tensor& parameter : parameters) largest = std::max(largest, trained_bytes({parameter}));
  return sent + store.buckets()[filling.front()].range.size() * store.values().element_size() + largest;
}

/// Tensors without contents in the place of a model's parameters, so that the model's own stay where they are.
class StandIns {
 public:
  explicit StandIns(const Model& model) : parameters(model.parameters()) {
    for (nn::Parameter& parameter : parameters) {
      const at::Tensor fresh =
          nn::placeholder(parameter.tensor.sizes(), at::kMeta).requires_grad_(parameter.tensor.requires_grad());
      parameter.tensor = by_original_.try_emplace(parameter.tensor.unsafeGetTensorImpl(), fresh).first->second;
      parameter.initializer = nn::Initializer();
    }
  }

  Tensors of(Tensors originals) const {
    for (at::Tensor& tensor : originals) tensor = by_original_.at(tensor.unsafeGetTensorImpl());
    return originals;
  }

  std::vector<nn::Parameter> parameters;

 private:
  std::map<const void*, at::Tensor> by_original_;
};

}  // namespace

Forecast::Forecast(const Model& model, const Choice<Optimizer>& optimizer, const EngineOptions& options,
                   const ParallelOptions& parallel, const std::vector<int64_t>& block_costs)
    : parallel_(parallel),
      element_size_(static_cast<int64_t>(c10::elementSize(options.full_type()))),
      stages_(model, parallel, block_costs) {
  for (int64_t rank = 0; rank < parallel.pipeline; ++rank) holdings_.push_back(hold(model, optimizer, options, rank));
}

Forecast::Holding Forecast::hold(const Model& model, const Choice<Optimizer>& optimizer, const EngineOptions& options,
                                 int64_t rank) const {
  const StandIns stand_ins(model);
  const ParameterStore store(stand_ins.parameters, 0, at::device(at::kMeta).dtype(options.full_type()),
                             shard(model, stages_, Mesh::pretend(parallel_.shape(), rank), parallel_));
  const std::unique_ptr<Optimizer> built = optimizer.build({store});
  const int64_t owned_bytes = store.owned_size() * element_size_;
  Holding holding{.update_bytes = built->needs() == Optimizer::Needs::kElements ? 0 : owned_bytes,
                  .most_in_flight = most_bytes_in_flight(store)};
  Load::Memory& memory = holding.lasting.memory;
  memory = {.weights = bytes_of(store.values()) +
                       (options.half_type() && !store.shards_values() ? 2 * store.values().numel() : 0),
            .gradients = bytes_of(store.gradients()),
            .optimizer = bytes_of(built->state()) + bytes_of(built->whole_state()) + (options.ema ? owned_bytes : 0)};
  holding.lasting.weights_updated = store.owned_size();

  for (const int64_t number : stages_.blocks_of_rank(rank)) {
    const Model::Block& block = model.blocks()[static_cast<size_t>(number)];
    memory.weights += bytes_of(block.buffers());
    for (const at::Tensor& parameter : block.uses()) {
      holding.weights += parameter.numel();
      if (!parameter.requires_grad()) memory.weights += parameter.numel() * element_size_;
    }
    holding.in_flight[number] = bytes_in_flight_during(stand_ins.of(block.module->parameters()), store);
    if (store.shards_gradients() && !store.shards_values()) {
      // A borrowed weight's gradient waits for the rest of the pass, and has no buffer to wait in.
      for (auto& [earlier, bytes] : holding.in_flight) bytes += earlier < number ? trained_bytes(block.borrowed) : 0;
    }
    if (!store.shards_values()) continue;
    for (const size_t bucket : store.buckets_of(stand_ins.of(block.uses())))
      holding.gathered_bytes[number] += store.buckets()[bucket].range.size() * element_size_;
  }
  add_traffic(store, *built, holding);
  return holding;
}

void Forecast::add_traffic(const ParameterStore& parameters, const Optimizer& optimizer, Holding& holding) const {
  const int64_t ranks = parameters.mesh().data.size();
  int64_t& once = holding.lasting.sent_bytes;
  for (const ParameterStore::Bucket& bucket : parameters.buckets()) {
    const int64_t bytes = bucket.range.size() * element_size_;
    const int64_t gather = traffic::of_parts(bytes, ranks);
    once += traffic::of_all_reduce(bucket.owned.size() * element_size_, bucket.holders().size());
    if (!parameters.shards_updates()) {
      once += gradient_bytes_on_wire(traffic::of_all_reduce(bytes, ranks));
      continue;
    }
    if (optimizer.needs() == Optimizer::Needs::kMatrices) once += gather;
    if (parameters.shards_values()) continue;
    once += gather;
    if (parameters.shards_gradients()) {
      holding.sent_in_each_round += parallel_.stages_on_a_rank() * gradient_bytes_on_wire(gather);
    } else {
      once += gradient_bytes_on_wire(gather);
    }
  }
  for (const auto& [block, bytes] : holding.gathered_bytes) {
    const int64_t gather = traffic::of_parts(bytes, ranks);
    holding.sent_in_each_round += 2 * gather + gradient_bytes_on_wire(gather);
  }
}

int64_t Forecast::gradient_bytes_on_wire(int64_t bytes) const {
  return parallel_.wire == Wire::kBf16 ? bytes * 2 / element_size_ : bytes;
}

std::vector<Load> Forecast::loads(const std::vector<Footprint::Block>& blocks, int64_t rounds, double multiple) const {
  std::vector<Load> result;
  for (int64_t rank = 0; const Holding& holding : holdings_) {
    Load& load = result.emplace_back(holding.lasting);
    int64_t sent = 0;
    for (const int64_t number : stages_.blocks_of_rank(rank)) {
      const auto block = blocks.begin() + number;
      load.flops += static_cast<double>(block->flops) * multiple;
      sent += block->sent_bytes;
      if (block + 1 != blocks.end() && stages_.rank_of_block(number + 1) != rank) sent += block->output_bytes;
      if (number > 0 && stages_.rank_of_block(number - 1) != rank) sent += (block - 1)->gradient_bytes;
    }
    load.sent_bytes += std::llround(static_cast<double>(sent) * multiple) + rounds * holding.sent_in_each_round;
    load.weights_passed = rounds * holding.weights;
    add_passes(blocks, rank++, rounds, load.memory);
    load.memory.update = std::max<int64_t>(0, holding.update_bytes - load.memory.activations - load.memory.buckets);
  }
  return result;
}

/// Follows the rank's timetable to its fullest moment.
void Forecast::add_passes(const std::vector<Footprint::Block>& blocks, int64_t rank, int64_t rounds,
                          Load::Memory& memory) const {
  const Holding& holding = holdings_[static_cast<size_t>(rank)];
  const std::map<int64_t, int64_t>& gathered = holding.gathered_bytes;
  const int64_t ranks = parallel_.shape().data;
  std::pair<int64_t, int64_t> fullest(0, holding.most_in_flight);  // Activations, and buckets.
  const auto note = [&](int64_t activations, int64_t buckets) {
    if (activations + buckets > fullest.first + fullest.second) fullest = {activations, buckets};
  };
  int64_t kept = 0;
  const std::vector<Action> actions =
      timetable(parallel_.schedule, {rank, parallel_.pipeline}, parallel_.stages_on_a_rank(), rounds);
  for (const Action& action : actions) {
    const Range own = stages_.blocks(action.stage);
    const auto at = [&](int64_t number) -> const Footprint::Block& { return blocks[static_cast<size_t>(number)]; };
    const auto whole = [&](int64_t number) {
      return own.contains(number) && gathered.contains(number) ? gathered.at(number) : 0;
    };
    const int64_t received = own.begin > 0 ? at(own.begin - 1).output_bytes : 0;
    if (action.is_forward) {
      kept += received;
      for (int64_t i = own.begin; i < own.end; kept += at(i++).kept_bytes)
        note(kept + at(i).forward_peak, whole(i) + whole(i + 1));
      continue;
    }
    const bool reduces = parallel_.zero == 2 || &action == &actions.back();
    for (int64_t i = own.end - 1; i >= own.begin; --i) {
      kept -= at(i).kept_bytes;
      const int64_t blocks_bytes = whole(i - 1) + 2 * whole(i) + whole(i + 1) + traffic::of_parts(whole(i + 1), ranks);
      note(kept + at(i).backward_peak, blocks_bytes + (reduces ? holding.in_flight.at(i) : 0));
    }
    kept -= received;
  }
  memory.activations = fullest.first;
  memory.buckets = fullest.second;
}

}  // namespace stoker
