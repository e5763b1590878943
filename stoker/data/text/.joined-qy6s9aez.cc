#include <algorithm>
#include <cmath>

#include "stoker/base/text.h"
#include "stoker/data/text/row_cache.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/text_file.h"

// A corpus is cut into passages: runs of whole sentences from one document, as long as a sample has room for.
// A passage's row is its document's number, and then its tokens.
namespace stoker {
namespace {

/// Marks the last token of a sentence.
constexpr int32_t kEndsSentence = 1 << 30;

bool ends_sentence(int32_t token) { return (token & kEndsSentence) != 0; }

class PassageCutter {
 public:
  PassageCutter(const WordPiece& tokenizer, int64_t room, const RowCache::Add& add)
      : tokenizer_(tokenizer), stops_(tokenizer.encode(". ! ? 。")), room_(static_cast<size_t>(room)), add_(add) {
    std::erase(stops_, tokenizer.special().unknown);
  }

  void add_line(const std::string& line) {
    if (trim(line).empty()) end_document();
    const std::vector<int32_t> ids = tokenizer_.encode(line);
    for (const int32_t& id : ids) {
      if (tokens_.size() == room_) cut();
      tokens_.push_back(&id == &ids.back() || std::ranges::count(stops_, id) > 0 ? id | kEndsSentence : id);
    }
  }

  void end_document() {
    if (tokens_.empty()) return;
    emit(tokens_.size());
    document_ = (document_ + 1) % kEndsSentence;
  }

 private:
  void cut() {
    const auto last = std::ranges::find_if(tokens_.rbegin(), tokens_.rend() - 1, ends_sentence);
    emit(last == tokens_.rend() - 1 ? room_ : static_cast<size_t>(tokens_.rend() - last));
  }

  void emit(size_t count) {
    std::vector<int32_t> row{document_};
    std::copy_n(tokens_.begin(), count, std::back_inserter(row));
    tokens_.erase(tokens_.begin(), tokens_.begin() + static_cast<ptrdiff_t>(count));
    if (count >= 2) add_(row);  // One token makes no pair.
  }

  const WordPiece& tokenizer_;
  std::vector<int32_t> stops_;
  size_t room_;
  const RowCache::Add& add_;
  std::vector<int32_t> tokens_;
  int32_t document_ = 0;
};

/// Where a passage's second part starts: after a random sentence, or if it has just one, anywhere.
size_t split_point(std::span<const int32_t> tokens, Random random) {
  std::vector<size_t> starts;
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (ends_sentence(tokens[i - 1])) starts.push_back(i);
  }
  if (starts.empty()) return static_cast<size_t>(1 + random.below(0, std::ssize(tokens) - 1));
  return starts[static_cast<size_t>(random.below(0, std::ssize(starts)))];
}

class Corpus final : public TextSamples {
 public:
  Corpus(const std::vector<fs::path>& files, TextSchema schema, double masked_share)
      : schema_(std::move(schema)),
        masked_share_(masked_share),
        passages_(files, fmt::format("corpus {} {}", fingerprint_of(tokenizer()), schema_.max_length),
                  [&](const RowCache::Add& add) {
                    PassageCutter cutter(tokenizer(), schema_.max_length - 3, add);
                    for (const fs::path& file : files) {
                      for (LineReader lines(file); const auto line = lines.next();) cutter.add_line(*line);
                      cutter.end_document();
                    }
                    return Json();
                  }) {}

  int64_t size() const override { return passages_.size(); }
  std::string fingerprint() const override { return passages_.fingerprint(); }

  TokenSample get(const Slot& slot) const override {
    const auto own = passages_[slot.index].subspan(1);
    const size_t split = split_point(own, slot.random.fork("split"));
    const int64_t partner =
        slot.random.uniform(0) < 0.5 ? slot.index : stranger_to(slot.index, slot.random.fork("partner"));
    auto second = own.subspan(split);
    if (partner != slot.index) {
      // Also the end of a passage, so that neither its start nor its length gives it away.
      const auto other = passages_[partner].subspan(1);
      second = other.subspan(split_point(other, slot.random.fork("partner's split")));
      second = second.first(std::min(second.size(), static_cast<size_t>(schema_.max_length) - 3 - split));
    }
    TokenSample sample = TokenSample::of({ids_of(own.first(split)), ids_of(second)}, tokenizer(), schema_.max_length);
    sample.label = partner == slot.index ? 0 : 1;
    mask(sample, slot.random.fork("mask"));
    return sample;
  }

 private:
  const WordPiece& tokenizer() const { return *schema_.tokenizer; }

  static std::vector<int32_t> ids_of(std::span<const int32_t> tokens) {
    std::vector<int32_t> ids(tokens.begin(), tokens.end());
    for (int32_t& id : ids) id &= ~kEndsSentence;
    return ids;
  }

  /// A passage of another document, if a few draws find one.
  int64_t stranger_to(int64_t index, Random random) const {
    int64_t other = index;
    for (int64_t draw = 0; draw < 10 && passages_[other][0] == passages_[index][0]; ++draw)
      other = random.below(draw, size());
    return other;
  }

  /// Of the chosen tokens, 80% become [MASK], 10% a random one, and 10% stay.
  void mask(TokenSample& sample, Random random) const {
    std::vector<int32_t> candidates;
    for (int32_t position = 0; const int32_t id : sample.ids) {
      if (!tokenizer().is_special(id)) candidates.push_back(position);
      ++position;
    }
    const int64_t count = std::ssize(candidates);
    const int64_t chosen =
        std::min(count, std::max<int64_t>(1, std::llround(masked_share_ * static_cast<double>(count))));
    for (int64_t i = 0; i < chosen; ++i) {
      const int32_t position = candidates[static_cast<size_t>(random.permute(i, count))];
      int32_t& id = sample.ids[static_cast<size_t>(position)];
      sample.masked.push_back({position, id, 1});
      const Random draws = random.fork(position);
      const auto other = static_cast<int32_t>(draws.below(1, tokenizer().size()));
      if (draws.uniform(0) < 0.8) {
        id = tokenizer().special().mask;
      } else if (draws.uniform(0) < 0.9 && !tokenizer().is_special(other)) {
        id = other;
      }
    }
  }

  TextSchema schema_;
  double masked_share_;
  RowCache passages_;
};

}  // namespace

void TextCorpusOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("max_length", max_length, "Tokens in a sample, with [CLS] and [SEP]").at_least(8).at_most(kMaxTokens);
  fields.add("masked_share", masked_share, "The share of tokens to predict").above(0).at_most(1);
}

std::unique_ptr<DataSource> TextCorpusOptions::build(const DataSource::Context& context) const {
  const TextSchema schema{tokenizer(context), max_length, 2};
  return make_source(schema, [&](const std::vector<fs::path>& files) {
    return std::make_shared<Corpus>(files, schema, masked_share);
  });
}

}  // namespace stoker
// Forward passes alone, which need no timetable: every rank goes through the same list, and does what is its own.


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
#include "stoker/engine/footprint.h"

#include <map>
#include <set>

#include "stoker/comm/traffic.h"
#include "stoker/kernels/op.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/rehearsal.h"

namespace stoker {
namespace {

/// Hands each of a model's parameters to the first layer that uses it.
class Claims {
 public:
  explicit Claims(const Model& model) {
    for (const nn::Parameter& parameter : model.parameters())
      names_.try_emplace(parameter.tensor.unsafeGetTensorImpl(), parameter.name);
  }

  void claim(const at::Tensor& tensor, Footprint::Layer& layer) {
    const auto found = names_.find(tensor.unsafeGetTensorImpl());
    if (found == names_.end()) return;
    const bool is_first_use = claimed_.insert(found->first).second;
    if (layer.parameters == 0) layer.name = found->second.substr(0, found->second.rfind('.'));
    if (is_first_use) layer.parameters += tensor.numel();
  }

 private:
  std::map<const void*, std::string> names_;
  std::set<const void*> claimed_;
};

/// Charges memory and traffic to whichever block is running, as the passes go through them.
class Meter {
 public:
  Meter(at::Device device, size_t count) : blocks(count), device_(device), floors_(count), running_(count) {
    restart();
  }

  void start_forward(size_t block) { floors_[block] = memory_use(device_).live; }

  void end_forward(size_t block, const Tensors& outputs) {
    Footprint::Block& own = blocks[block];
    own.kept_bytes = memory_use(device_).live - floors_[block];
    own.forward_peak = take(block);
    for (const at::Tensor& output : outputs) {
      if (!output.defined()) continue;
      own.output_bytes += static_cast<int64_t>(output.nbytes());
      if (output.requires_grad()) own.gradient_bytes += static_cast<int64_t>(output.nbytes());
      if (output.grad_fn() && hooked_.emplace(output.grad_fn()->sequence_nr()).second)
        output.register_hook([this, block](const at::Tensor& /*gradient*/) { start_backward(block); });
    }
  }

  void start_backward(size_t block) {
    if (block >= running_) return;
    end_backward();
    running_ = block;
  }

  void end_backward() {
    if (running_ < blocks.size()) blocks[running_].backward_peak = take(running_);
  }

  std::vector<Footprint::Block> blocks;

 private:
  int64_t take(size_t block) {
    const int64_t peak = memory_use(device_).peak - floors_[block];
    blocks[block].sent_bytes += traffic::sent() - sent_;
    restart();
    return peak;
  }

  void restart() {
    reset_peak_memory(device_);
    sent_ = traffic::sent();
  }

  at::Device device_;
  std::vector<int64_t> floors_;
  std::set<uint64_t> hooked_;  // A tensor that is passed on belongs to the block that made it.
  size_t running_;
  int64_t sent_ = 0;
};

}  // namespace

Footprint::Footprint(const Model& model, const Task& task, const EngineOptions& options)
    : model_(model),
      task_(task),
      engine_(options),
      options_(at::device(Rehearsal::device()).dtype(options.full_type())),
      parameters_(model.parameters(), 0, options_) {
  for (const auto& [name, buffer] : model.buffers()) {
    if (buffer.is_floating_point()) buffer.set_data(buffer.to(options_));
  }
  model.set_training(true);
}

std::vector<Footprint::Layer> Footprint::layers(const Batch& batch) const {
  std::vector<Layer> layers;
  Claims claims(model_);
  const Scoped observer(kernels::Observer{[&](const kernels::Op& op, const Tensors& inputs, const at::Tensor& output) {
    Layer& layer = layers.emplace_back("", std::string(op.name()), output.sizes().vec(), 0, op.flops(inputs));
    for (const at::Tensor& input : inputs) claims.claim(input, layer);
  }});
  const Scoped policy(kernels::Policy{});
  const at::NoGradGuard no_gradients;
  const Batch moved = batch.to(options_);
  Tensors values = task_.inputs(moved);
  for (const Model::Block& block : model_.blocks()) {
    values = block.forward(values);
    if (&block == &model_.blocks().back()) {
      // A loss may hold the last layer.
      const auto first = std::ssize(layers);
      task_.score(values, moved);
      layers.erase(
          std::remove_if(layers.begin() + first, layers.end(), [](const Layer& layer) { return layer.flops == 0; }),
          layers.end());
    }
    Layer rest{block.prefix.empty() ? block.module->name() : block.prefix, "", values.at(0).sizes().vec()};
    for (const at::Tensor& parameter : block.module->parameters()) claims.claim(parameter, rest);
    if (rest.parameters > 0) layers.push_back(rest);
  }
  return layers;
}

std::vector<Footprint::Block> Footprint::blocks(const Batch& batch, Recomputation recomputation) const {
  EngineOptions options = engine_;
  options.recompute = recomputation;
  Passes passes(model_, task_, options, parameters_);
  const Batch moved = batch.to(options_);
  const size_t count = model_.blocks().size();
  Meter meter(options_.device(), count);
  Tensors values;
  Tensors gradients;
  for (size_t i = 0; i < count; ++i) {
    std::optional<int64_t> flops;
    const Scoped observer(
        kernels::Observer{[&](const kernels::Op& op, const Tensors& inputs, const at::Tensor& /*output*/) {
          flops = flops.value_or(0) + op.flops(inputs);
        }});
    meter.start_forward(i);
    values =
        passes.forward(Range{0, 1}.shifted(static_cast<int64_t>(i)), i == 0 ? task_.inputs(moved) : std::move(values));
    if (i + 1 == count) {
      const Scores scores = passes.score(values, moved);
      values = scores.losses;
      gradients = loss_gradients(scores, task_.denominators(batch));
    }
    meter.end_forward(i, values);
    int64_t weights = 0;
    for (const at::Tensor& parameter : model_.blocks()[i].uses()) weights += parameter.numel();
    meter.blocks[i].flops = flops.value_or(2 * weights * batch.size()) * (recomputation.covers(i, count) ? 4 : 3);
  }
  passes.backward(values, gradients);
  meter.end_backward();
  return meter.blocks;
}

}  // namespace stoker
#include "stoker/engine/forecast.h"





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
#include "stoker/engine/memory_budget.h"

#include <fmt/ranges.h>



#include "stoker/runtime/monitor.h"

namespace stoker {

MemoryBudget::MemoryBudget(const EngineOptions& options, at::Device device, int64_t ranks_on_host)
    : options_(options), device_(device) {
  if (options.memory_limit) bytes_ = options.memory_limit->bytes;
  if (!bytes_ && device.is_cpu()) bytes_ = usual_cpu_bytes(ranks_on_host);
}

int64_t MemoryBudget::usual_cpu_bytes(int64_t ranks_on_host) {
  // The eighth is for the holes between tensors.
  return std::max<int64_t>(1, host_memory_bytes() / ranks_on_host - resident_bytes()) / 8 * 7;
}

std::optional<std::string> MemoryBudget::shortage_in(const std::function<void()>& work) const {
  try {
    const Scoped accounting(bytes_ && device_.is_cpu() ? Accounting{*bytes_} : Accounting());
    work();
    return std::nullopt;
  } catch (const OutOfMemory& error) {
    return error.what();
  } catch (const c10::OutOfMemoryError& error) {
    return split(error.what_without_backtrace(), '\n').front();
  }
}

std::optional<std::string> MemoryBudget::excess_in(const std::function<void()>& work) const {
  reset_peak_memory(device_);
  if (auto shortage = shortage_in(work)) return shortage;
  const int64_t peak = memory_use(device_).peak;
  if (peak <= bytes_.value_or(peak)) return std::nullopt;
  return "tensors took " + format_bytes(static_cast<double>(peak));
}

std::string MemoryBudget::str() const {
  if (!bytes_) return "the GPU";
  const std::string size = format_bytes(static_cast<double>(*bytes_));
  return options_.memory_limit ? "the limit of " + size : fmt::format("the {} that this machine leaves", size);
}

std::string MemoryBudget::remedies(int64_t micro_batch_size) const {
  std::vector<std::string> keys;
  if (micro_batch_size > 1) keys.emplace_back("train.micro_batch_size=auto");
  if (options_.recompute.every != 1) keys.emplace_back("train.recompute=all");
  if (!options_.half_type()) keys.emplace_back("train.precision=bf16");
  keys.emplace_back("more ranks as `stoker plan` lays them out");
  keys.emplace_back("smaller inputs");
  return fmt::format("Try {}, or {}", fmt::join(keys, ", "),
                     options_.memory_limit ? "a higher train.memory_limit" : "a smaller model");
}

int64_t largest_that_fits(int64_t most, const std::function<bool(int64_t)>& fits) {
  if (fits(most)) return most;
  int64_t fitting = 0;
  while (most - fitting > 1) {
    const int64_t middle = (fitting + most) / 2;
    (fits(middle) ? fitting : most) = middle;
  }
  return fitting;
}

}  // namespace stoker
#include "stoker/engine/parallel_options.h"



namespace stoker {

void ParallelOptions::describe(Fields& fields) {
  fields.add("data", data, "Ranks that share each batch; auto takes what is left of those of mpirun or srun, else one")
      .or_word("auto")
      .at_least(1)
      .at_most(kMostDataRanks);
  fields.add("tensor", tensor, "Ranks that each layer is split over").at_least(1).at_most(kMostModelRanks);
  fields.add("pipeline", pipeline, "Ranks that the model's blocks are dealt out to")
      .at_least(1)
      .at_most(kMostModelRanks);
  fields
      .add("zero", zero,
           "1 shards the optimizer's state over the data ranks, 2 the gradients too, and 3 the weights too")
      .at_least(0)
      .at_most(3);
  fields.add("schedule", schedule, "The order of a pipeline's forward and backward passes");
  fields.add("chunks", chunks, "The stages on each rank, with the interleaved schedule").at_least(2).at_most(16);
  fields.add("stages", stages, "How many blocks each stage has; auto evens out their FLOPs")
      .or_word("auto")
      .at_least(1);
  fields.add("bucket_size", bucket_size, "Gradients are sent once this much is ready");
  fields.add("bucket_splits", bucket_splits, "Instead of a size: the index of the last tensor in each bucket")
      .at_least(0);
  fields.add("overlap", overlap, "Send gradients while the backward pass goes on");
  fields.add("wire", wire, "bf16 halves the bytes of gradients sent, and rounds them");
  fields.add("timeout", timeout, "How long a rank waits for another before the job is ended").above(0);
}

void ParallelOptions::complete() const {
  if (!timeout.is_time()) throw OptionError("timeout", "must be a time, such as 10 minutes; got {}", timeout.str());
  if (std::ranges::adjacent_find(bucket_splits, std::greater_equal()) != bucket_splits.end())
    throw OptionError("bucket_splits", "must increase; got {}", bucket_splits);
  if (!bucket_splits.empty() && (pipeline > 1 || zero == 3)) {
    throw OptionError("bucket_splits", "cannot be used with {}, whose buckets follow the blocks; leave it out",
                      pipeline > 1 ? "parallel.pipeline" : "parallel.zero=3");
  }
  if (const int64_t count = pipeline * stages_on_a_rank(); pipeline > 1 && stages && std::ssize(*stages) != count)
    throw OptionError("stages", "must have a number for each of the {} stages, or be auto; got {}", count, *stages);
}

MeshShape ParallelOptions::shape_of(const Group& launched) const {
  const MeshShape result = shape(launched.size());
  if (result.ranks() == launched.size()) return result;
  if (pipeline * tensor == 1)
    throw OptionError("data", "must be auto, or the number of ranks that were launched, {}; got {}", launched.size(),
                      result.data);
  throw OptionError("", "must have as many ranks as were launched, {}; got data {} × pipeline {} × tensor {}",
                    launched.size(), result.data, pipeline, tensor);
}

}  // namespace stoker
#include "stoker/engine/passes.h"

#include <ATen/autocast_mode.h>
#include <torch/autograd.h>

#include "stoker/nn/recompute.h"
#include "stoker/runtime/gradients.h"

namespace stoker {
namespace {

/// LibTorch's own mixed precision, for stock modules. Our kernels follow their policy instead.
class Autocast {
 public:
  Autocast(at::Device device, std::optional<at::ScalarType> half) : device_(device.type()) {
    if (!half || device.is_meta()) return;
    keys_.emplace();
    at::autocast::set_autocast_enabled(device_, true);
    at::autocast::set_autocast_dtype(device_, *half);
    at::autocast::set_autocast_cache_enabled(false);  // It would not notice an update.
  }

 private:
  at::DeviceType device_;
  std::optional<c10::impl::ForceDispatchKeyGuard> keys_;  // Turns it off again.
};

}  // namespace

Passes::Passes(const Model& model, const Task& task, const EngineOptions& options, const ParameterStore& parameters)
    : model_(model),
      task_(task),
      recomputation_(options.recompute),
      device_(parameters.values().device()),
      policy_{options.kernels, options.half_type(), options.fp32_norms} {
  policy_.winograd = options.winograd;
  if (!policy_.half || parameters.shards_values()) return;
  policy_.masters = parameters.values();
  policy_.rounded_masters = at::empty_like(policy_.masters, *policy_.half);
}

Tensors Passes::forward(Range blocks, Tensors values) {
  if (policy_.masters.defined() && !std::exchange(is_rounded_, true)) policy_.rounded_masters.copy_(policy_.masters);
  const Scoped policy(policy_);
  const Autocast autocast(device_, policy_.half);
  for (auto i = static_cast<size_t>(blocks.begin); std::cmp_less(i, blocks.end); ++i) {
    const Model::Block& block = model_.blocks()[i];
    values = recomputation_.covers(i, model_.blocks().size()) ? nn::recompute(*block.module, block.forward, values)
                                                              : block.forward(values);
  }
  return values;
}

Scores Passes::score(const Tensors& outputs, const Batch& batch, bool for_review) const {
  const Scoped policy(policy_);
  auto autocast = std::make_optional<Autocast>(device_, policy_.half);
  Scores scores = task_.score(outputs, batch);
  autocast.reset();
  if (for_review) task_.examine(outputs, batch, scores);
  return scores;
}

void Passes::backward(const Tensors& outputs, const Tensors& gradients) const {
  Tensors roots;
  Tensors seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!gradients.at(i).defined() || !outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(gradients[i]);
  }
  const Scoped policy(policy_);
  const InPlaceGradients in_place;
  if (!roots.empty()) torch::autograd::backward(roots, seeds);
}

Tensors loss_gradients(const Scores& scores, const std::vector<double>& denominators, double scale) {
  if (scores.losses.size() != denominators.size()) {
    throw Error("a task must give a denominator for each loss term; got {} for {}", denominators.size(),
                scores.losses.size());
  }
  Tensors gradients(denominators.size());
  for (size_t i = 0; i < denominators.size(); ++i) {
    if (denominators[i] != 0) gradients[i] = at::ones_like(scores.losses[i]).mul_(scale / denominators[i]);
  }
  return gradients;
}

}  // namespace stoker
#include "stoker/engine/placement.h"



#include <numeric>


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

}  // namespace

Stages::Stages(const Model& model, const ParallelOptions& parallel, const std::vector<int64_t>& costs)
    : ranks_(parallel.pipeline) {
  if (parallel.tensor > 1 && std::ranges::none_of(model.parameters(), &nn::Parameter::is_split)) {
    throw OptionError(
        "tensor",
        "must be 1, since this model has no layers that can be split; got {}. Use parallel.pipeline or parallel.zero=3",
        parallel.tensor);
  }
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
  struct Cutting {
    std::pair<double, double> badness{HUGE_VAL, 0};  // The highest cost, and then the sum of squares.
    std::vector<int64_t> sizes;
  };
  // For each number of leading costs, the best way into as many parts as there are so far.
  std::vector<Cutting> best(costs.size() + 1);
  best.front().badness.first = 0;
  for (int64_t part = 0; part < count; ++part) {
    std::vector<Cutting> next(best.size());
    for (size_t begin = 0; begin < costs.size(); ++begin) {
      double cost = 0;
      for (size_t end = begin + 1; end <= costs.size(); ++end) {
        cost += static_cast<double>(costs[end - 1]);
        const std::pair badness{std::max(best[begin].badness.first, cost), best[begin].badness.second + cost * cost};
        if (badness >= next[end].badness) continue;
        next[end] = {badness, best[begin].sizes};
        next[end].sizes.push_back(static_cast<int64_t>(end - begin));
      }
    }
    best = std::move(next);
  }
  return best.back().sizes;
}

Sharding shard(const Model& model, const Stages& stages, const Mesh& mesh, const ParallelOptions& parallel) {
  Sharding sharding{mesh, parallel.zero, parallel.bucket_size.bytes, parallel.bucket_splits};
  const bool is_by_block = parallel.zero == 3 && mesh.data.size() > 1;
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
    Custody& custody = sharding.custody[parameter.name];
    custody.is_held = ranks.contains(mesh.pipeline.rank());
    if (is_by_block) custody.unit = blocks.size() == 1 ? *blocks.begin() : spare_unit++;
    if (ranks.size() == 1) continue;
    if (!ties.contains(ranks)) ties[ranks] = mesh.pipeline.select({ranks.begin(), ranks.end()});
    custody.unit = spare_unit++;
    custody.holders = ties[ranks];
  }
  return sharding;
}

}  // namespace stoker


#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>



namespace stoker {

Reducer::Reducer(const ParameterStore& parameters, const ParallelOptions& options)
    : parameters_(parameters),
      group_(parameters.mesh().data.duplicate()),
      overlaps_(options.overlap),
      wire_(options.wire),
      transfers_(group_.size() > 1 && !parameters.shards_values() ? parameters.buckets().size() : 0) {
  group_.connect(parameters.values().device());
  for (size_t bucket = 0; bucket < transfers_.size(); ++bucket) {
    for (const ParameterStore::Entry& entry : parameters.buckets()[bucket].entries) {
      // A tensor's own hooks run before its gradient is accumulated; the accumulator's run after.
      const auto accumulator = torch::autograd::impl::grad_accumulator(entry.tensor);
      accumulator->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
          [this, bucket, &entry](const Tensors& outputs, const Tensors& /*inputs*/) {
            on_gradient(bucket, entry);
            return outputs;
          }));
      accumulators_.emplace_back(accumulator);
    }
  }
}

void Reducer::begin(bool is_last_pass) {
  // Earlier passes just accumulate, unless there is no whole gradient to accumulate in.
  is_active_ = is_last_pass || parameters_.shards_gradients();
  unstarted_ = is_active_ ? transfers_.size() : 0;
  for (size_t bucket = 0; bucket < unstarted_; ++bucket)
    transfers_[bucket].missing = parameters_.buckets()[bucket].entries.size();
}

void Reducer::on_gradient(size_t bucket, const ParameterStore::Entry& entry) {
  if (!is_active_) {
    if (parameters_.shards_gradients()) entry.tensor.mutable_grad().reset();  // A probe's.
    return;
  }
  if (parameters_.shards_gradients() && entry.tensor.grad().defined()) {
    entry.view(gradients(bucket), parameters_.buckets()[bucket].range.begin)
        .copy_(std::exchange(entry.tensor.mutable_grad(), {}));
  }
  --transfers_[bucket].missing;
  if (!overlaps_) return;
  while (unstarted_ > 0 && transfers_[unstarted_ - 1].missing == 0) start_next();
  // Nothing else drives MPI while the backward pass runs. Never wait here: a peer may be in a sync_batch norm.
  for (size_t started = transfers_.size(); started-- > unstarted_;) {
    if (transfers_[started].work && transfers_[started].work->poll()) settle(started);
  }
}

void Reducer::finish() {
  while (unstarted_ > 0) start_next();
  for (size_t bucket = transfers_.size(); bucket-- > 0;) {
    if (transfers_[bucket].work) settle(bucket);
  }
  is_active_ = false;
}

const at::Tensor& Reducer::gradients(size_t bucket) {
  at::Tensor& tensor = transfers_[bucket].gradients;
  if (!tensor.defined()) {
    const Range range = parameters_.buckets()[bucket].range;
    tensor = parameters_.shards_gradients() ? parameters_.values().new_zeros({range.size()})
                                            : slice(parameters_.gradients(), range);
  }
  return tensor;
}

void Reducer::start_next() {
  const at::Tensor& tensor = gradients(--unstarted_);
  transfers_[unstarted_].work =
      parameters_.shards_updates() ? group_.reduce_scatter(tensor, wire_) : group_.all_reduce(tensor, wire_);
  note_memory();
}

void Reducer::settle(size_t bucket) {
  Transfer& transfer = transfers_[bucket];
  transfer.work->wait();
  if (parameters_.shards_gradients()) {
    const ParameterStore::Bucket& place = parameters_.buckets()[bucket];
    parameters_.owned_gradients(place).add_(place.owned_part(transfer.gradients));
  }
  transfer = {};
}

void Reducer::note_memory() {
  int64_t bytes = 0;
  for (const Transfer& transfer : transfers_) {
    if (transfer.work) bytes += transfer.work->scratch_bytes();
    if (parameters_.shards_gradients() && transfer.gradients.defined())
      bytes += static_cast<int64_t>(transfer.gradients.nbytes());
  }
  peak_bytes_ = std::max(peak_bytes_, bytes);
}

int64_t bytes_in_flight(const ParameterStore& parameters, size_t latest) {
  constexpr size_t kBucketsAtOnce = 3;
  const int64_t ranks = parameters.mesh().data.size();
  if (ranks == 1 || parameters.shards_values()) return 0;
  int64_t bytes = 0;
  for (size_t bucket = latest; bucket < std::min(latest + kBucketsAtOnce, parameters.buckets().size()); ++bucket)
    bytes += parameters.buckets()[bucket].range.size() * parameters.values().element_size();
  // The other ranks' parts arrive in scratch memory, and sharded gradients need a whole bucket to gather in.
  return bytes * (ranks - 1) / ranks + (parameters.shards_gradients() ? bytes : 0);
}

int64_t most_bytes_in_flight(const ParameterStore& parameters) {
  int64_t most = 0;
  for (size_t latest = 0; latest < parameters.buckets().size(); ++latest)
    most = std::max(most, bytes_in_flight(parameters, latest));
  return most;
}

}  // namespace stoker
#include "stoker/engine/running_statistics.h"

namespace stoker {

RunningStatistics::RunningStatistics(const NamedTensors& buffers) : flat_(at::empty({0})) {
  Tensors statistics;
  for (const auto& [name, buffer] : buffers) {
    if (buffer.dim() == 1 && (name.ends_with("running_mean") || name.ends_with("running_var")))
      statistics.push_back(buffer);
  }
  if (statistics.empty()) return;
  flat_ = at::cat(statistics);
  int64_t offset = 0;
  for (const at::Tensor& buffer : statistics) {
    buffer.set_data(flat_.narrow(0, offset, buffer.numel()));
    offset += buffer.numel();
  }
}

std::unique_ptr<Work> RunningStatistics::average(const Group& group, double share) const {
  return group.all_reduce(share == 1 ? flat_ : flat_.mul_(share));
}

}  // namespace stoker
#include "stoker/engine/scattered.h"





namespace stoker {
namespace {

Json describe(const Piece& piece) {
  const std::optional<Range>& range = piece.slice.range;
  return {{"name", piece.name},
          {"type", piece.values.scalar_type()},
          {"shape", piece.whole_shape},
          {"channels_last", piece.is_channels_last},
          {"dimension", piece.slice.dimension},
          {"range", range ? Json{range->begin, range->end} : Json()},
          {"first", piece.first},
          {"size", piece.values.numel()}};
}

Piece piece_in(const Json& description) {
  const Json& range = description["range"];
  return {description["name"],
          {},
          description["shape"],
          {description["dimension"], range.is_null() ? std::nullopt : std::optional(Range{range[0], range[1]})},
          description["first"],
          description["channels_last"]};
}

/// The piece's slice, with its dimensions in the order in which it counts elements.
at::Tensor ordered_slice(const at::Tensor& whole, const Piece& piece) {
  const at::Tensor part = piece.slice.of(whole);
  return piece.is_channels_last ? part.permute({0, 2, 3, 1}) : part;
}

}  // namespace

at::Tensor Scattered::Whole::allocate() const {
  return at::empty(any().whole_shape, type,
                   any().is_channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

Scattered::Scattered(const std::vector<Piece>& own, Group group, Post& post) : group_(std::move(group)), post_(post) {
  Json descriptions = Json::array();
  std::ranges::transform(own, std::back_inserter(descriptions), describe);
  std::map<std::string, Whole> by_name;
  std::set<std::string> seen;
  for (int64_t rank = 0; const Json& theirs : group_.gather(descriptions)) {
    for (size_t i = 0; i < theirs.size(); ++i) {
      Whole& whole = by_name[theirs[i]["name"]];
      whole.type = theirs[i]["type"];
      whole.parts.push_back({rank, rank == group_.rank() ? own[i] : piece_in(theirs[i]), theirs[i]["size"],
                             !seen.insert(theirs[i].dump()).second});
    }
    ++rank;
  }
  for (auto& [name, whole] : by_name) wholes_.push_back(std::move(whole));
  std::ranges::stable_sort(wholes_, std::greater(), [](const Whole& whole) { return c10::elementSize(whole.type); });
}

NamedTensors Scattered::outline() const {
  NamedTensors all;
  for (const Whole& whole : wholes_)
    all.emplace_back(whole.any().name, at::empty({}, whole.type).expand(whole.any().whole_shape));
  return all;
}

TensorStream Scattered::stream() const {
  return {outline(), [this](const TensorStream::Sink& sink) {
            for (const Whole& whole : wholes_) {
              if (const at::Tensor tensor = gather(whole); tensor.defined()) sink(tensor);
            }
          }};
}

at::Tensor Scattered::gather(const Whole& whole) const {
  const at::Tensor tensor = group_.is_leader() ? whole.allocate() : at::Tensor();
  for (const auto& [rank, piece, size, is_repeat] : whole.parts) {
    if (is_repeat) continue;
    if (group_.is_leader()) {
      const at::Tensor target = ordered_slice(tensor, piece);
      const at::Tensor dense = target.contiguous();
      dense.view(-1).narrow(0, piece.first, size).copy_(rank == 0 ? piece.values : post_.receive({rank}).at(0));
      target.copy_(dense);
    } else if (rank == group_.rank()) {
      post_.send({piece.values.cpu()}, {0});
      post_.flush();
    }
  }
  return tensor;
}

void Scattered::fill(const TensorFeed& feed) const {
  std::set<std::string> names;
  for (const auto& [name, load] : feed) names.insert(name);
  names = group_.share(names);
  for (const Whole& whole : wholes_) {
    if (!names.contains(whole.any().name)) continue;
    const at::Tensor tensor = group_.is_leader() ? whole.allocate().copy_(feed.at(whole.any().name)()) : at::Tensor();
    for (const auto& [rank, piece, size, is_repeat] : whole.parts) {
      if (!group_.is_leader()) {
        if (rank == group_.rank()) piece.values.copy_(post_.receive({0}).at(0));
        continue;
      }
      const at::Tensor values = ordered_slice(tensor, piece).reshape(-1).narrow(0, piece.first, size);
      if (rank == 0) {
        piece.values.copy_(values);
      } else {
        post_.send({values}, {rank});
        post_.flush();
      }
    }
  }
}

std::string Scattered::find_not_finite() const {
  std::string found;
  for (const Whole& whole : wholes_) {
    for (const auto& [rank, piece, size, is_repeat] : whole.parts) {
      if (found.empty() && rank == group_.rank() && !is_repeat && !std::isfinite(piece.values.sum().item<double>()))
        found = piece.name;
    }
  }
  return std::ranges::max(group_.gather(found));
}

}  // namespace stoker
#include "stoker/engine/tally.h"

namespace stoker {

void Tally::add(const Scores& scores) {
  Scores& part = parts.emplace_back();
  for (const at::Tensor& loss : scores.losses) part.losses.push_back(loss.detach());
  if (scores.statistics.defined()) part.statistics = scores.statistics.detach();
  part.findings = scores.findings;
}

Totals Tally::read() const {
  Totals totals{.samples = samples, .denominators = denominators};
  for (const Scores& part : parts) {
    Totals read;
    for (const at::Tensor& loss : part.losses) read.losses.push_back(loss.item<double>());
    if (part.statistics.defined()) {
      const at::Tensor values = part.statistics.to(at::kCPU, at::kDouble).contiguous();
      read.statistics.assign(values.data_ptr<double>(), values.data_ptr<double>() + values.numel());
    }
    totals += read;
  }
  return totals;
}

}  // namespace stoker
