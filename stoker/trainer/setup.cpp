#include "stoker/trainer/setup.h"

#include <algorithm>

#include "stoker/base/stopwatch.h"
#include "stoker/base/trace.h"
#include "stoker/checkpoint/engine_state.h"
#include "stoker/models/import.h"
#include "stoker/planner/estimator.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/tasks/evaluator.h"

namespace stoker {
namespace {

Json schema_of(const DataSource& data, const Json& saved_schema) {
  Json schema = data.schema();
  if (began_in_format_1(saved_schema)) schema["first_format"] = 1;
  return schema;
}

std::unique_ptr<Model> build_model(const Recipe& recipe, const Json& schema, const Mesh& mesh) {
  recipe.build_task(schema);     // Build the task first, so that it is the task that reports data of the wrong kind.
  at::manual_seed(recipe.seed);  // Stock modules initialise themselves from LibTorch's generator.
  return recipe.build_model({schema, mesh.tensor});
}

Layout layout_for(const Recipe& recipe, const DataSource& data, const Model& model, const Mesh& mesh) {
  Layout layout{mesh, recipe.parallel};
  if (mesh.pipeline.size() > 1 && model.blocks().size() > 1 && !recipe.parallel.stages)
    layout.block_costs = Estimator(recipe, data).block_costs();
  return layout;
}

/// Returns the mean length of samples spread evenly over the data set. The result is at least 1.
int64_t usual_length(const Dataset& dataset) {
  constexpr int64_t kProbes = 100;
  int64_t total = 0;
  for (int64_t i = 0; i < kProbes; ++i) total += dataset.length(i * dataset.size() / kProbes);
  return std::max<int64_t>(1, total / kProbes);
}

/// Gathers the `Scores::per_sample` rows of all ranks on rank 0, as [samples, columns] in the order of the data set.
/// The result is undefined on other ranks. It is a collective.
at::Tensor gather_per_sample(const std::vector<BatchScores>& results, const BatchPlan& plan, const Mesh& mesh) {
  Tensors parts;
  for (const BatchScores& scores : results) {
    for (const Scores& part : scores.parts) {
      if (part.per_sample.defined()) parts.push_back(part.per_sample.flatten().cpu());
    }
  }
  const at::Tensor own = parts.empty() ? at::empty({0}) : at::cat(parts);
  const auto* bytes = static_cast<const uint8_t*>(own.const_data_ptr());
  std::vector<Json> all =
      mesh.world.gather({{"rank", mesh.data.rank()}, {"rows", Json::binary({bytes, bytes + own.nbytes()})}});
  std::erase_if(all, [](const Json& theirs) { return theirs["rows"].get_binary().empty(); });
  if (!mesh.world.is_leader() || all.empty()) return {};

  Tensors values;
  std::vector<int64_t> samples;
  for (Json& theirs : all) {
    std::vector<uint8_t>& rows = theirs["rows"].get_binary();
    values.push_back(at::from_blob(rows.data(), {std::ssize(rows) / 4}, at::kFloat));
    for (int64_t step = 0; step < plan.steps_per_epoch(); ++step) {
      for (const Slot& slot : plan.slots(step, {theirs["rank"], mesh.data.size()})) samples.push_back(slot.index);
    }
  }
  return at::cat(values).view({plan.samples, -1}).index_select(0, at::tensor(samples).argsort());
}

}  // namespace

Setup::Setup(Recipe from, std::unique_ptr<DataSource> built, const Group& group, const Json& saved_schema)
    : recipe(std::move(from)),
      data(std::move(built)),
      schema(schema_of(*data, saved_schema)),
      mesh(group, recipe.source.at("parallel").blame([&] { return recipe.parallel.shape_of(group); })),
      model(build_model(recipe, schema, mesh)),
      task(recipe.build_task(schema)),
      engine(recipe.source.blame([&] {
        EngineOptions options = recipe.train.engine;
        options.began_in_format_1 = began_in_format_1(schema);
        return Engine(*model, *task, recipe.optimizer, options, recipe.seed, layout_for(recipe, *data, *model, mesh));
      })),
      monitor(engine.device().is_cuda() ? Gpu::open(engine.device().index()) : nullptr) {
  if (data->for_evaluation(Split::kEval)->size() == 0) recipe.train.eval_every.reset();
  if (recipe.lora) adapter = AdapterRecord{{recipe.lora->scale(), recipe.base_format(), recipe.init.ignore}};
}

std::optional<Evaluation> Setup::evaluate(Split split, const EvalControl& control) {
  const trace::Span span("evaluation");
  const Stopwatch watch;
  monitor.take();
  reset_peak_memory(engine.device());
  const Group& group = engine.group();
  const auto dataset = data->for_evaluation(split);
  if (const std::string name = names_of(split)[static_cast<size_t>(split)]; dataset->size() == 0)
    throw InputError("the data has no {} split; to score other labelled data, use stoker eval RUN --data PATH", name);
  const int64_t as_in_training = Partition{0, mesh.data.size(), engine.partition().micro_batch_size}
                                     .micro_batches(recipe.train.batch_size.samples_of_length(usual_length(*dataset)))
                                     .front()
                                     .own.size();
  const int64_t on_each_rank = std::min(recipe.train.eval_batch_size.value_or(as_in_training), dataset->size());
  const BatchPlan plan{.samples = dataset->size(), .batch_size = on_each_rank * mesh.data.size()};
  Loader loader(dataset, plan, recipe.loader, {0, plan.steps_per_epoch()},
                {{mesh.data.rank(), mesh.data.size()}, engine.device()});

  Measurements own;
  std::vector<BatchScores> results;
  bool has_failed = false;
  const auto should_stop = [&] { return has_failed || control.should_stop(); };
  const auto stops = [&] {
    // Ranks that split a model must stop together. Asking all ranks drains the pipeline, so it is done rarely.
    constexpr size_t kAskEvery = 16;
    if (!engine.splits_model()) return should_stop();
    return results.size() % kAskEvery == 0 && std::ranges::count(group.gather(should_stop()), Json(true)) > 0;
  };
  while (std::ssize(results) < plan.steps_per_epoch() && !stops()) {
    std::optional<Batch> batch;
    try {
      batch = trace::timed("data", own.times.data, [&] { return loader.next(); });
      results.push_back(engine.evaluate(*batch));
    } catch (const std::exception&) {
      if (batch && engine.splits_model()) throw;  // The other ranks are in the middle of this batch.
      control.on_failure();
      has_failed = true;
      if (engine.splits_model()) results.push_back(engine.evaluate(dataset->load({})));
    }
  }
  for (const BatchScores& scores : results) own += {.totals = scores.read(), .times = scores.timer.read()};

  const std::vector<Json> finished = trace::timed("communication", own.times.communication, [&] {
    return group.gather(!has_failed && std::ssize(results) == plan.steps_per_epoch());
  });
  if (std::ranges::count(finished, Json(false)) > 0) return std::nullopt;
  own +=
      {.seconds = watch.seconds(), .readings = monitor.take(), .peak_memory_bytes = memory_use(engine.device()).peak};
  const at::Tensor per_sample = gather_per_sample(results, plan, mesh);
  Evaluation evaluation{join_ranks({own}, group).front(), Json()};
  const TaskEvaluator& evaluator = TaskEvaluator::of(*task);
  if (per_sample.defined()) evaluator.complete(evaluation.totals, per_sample);
  evaluation.totals = group.share(evaluation.totals);
  if (evaluator.writes_examples()) {
    engine.generate([&](const BlockRunner& runner) {
      evaluation.review = {{"examples", evaluator.write_examples(*model, runner, *dataset)}};
    });
  }
  try {
    if (per_sample.defined()) evaluation.review = evaluator.review(per_sample, *dataset);
  } catch (const std::exception&) {
    control.on_failure();
  }
  return evaluation;
}

void Setup::import_weights(const std::optional<Pretrained>& pretrained) {
  LazyStateDict state;
  if (mesh.world.is_leader() && pretrained) {
    ImportOptions options = recipe.source.at("init.from").blame([&] {
      pretrained->weights_path();
      if (adapter) adapter = {adapter->settings, pretrained->pinned(), pretrained->checksum()};
      return pretrained->check(*model, recipe.model, schema, recipe.init.ignore);
    });
    options.seed = static_cast<uint64_t>(recipe.seed);
    state = recipe.source.at("init").blame([&] { return pretrained->load(*model, options); });
  }
  EngineState(engine).load_weights(state);
}

void Setup::import_base(const std::optional<Checkpoint>& checkpoint) {
  if (!adapter) return;
  LazyStateDict state;
  if (const auto saved = mesh.world.is_leader() && checkpoint ? AdapterRecord::in(*checkpoint) : std::nullopt;
      saved && saved->base) {
    adapter = {adapter->settings, saved->base, saved->base_checksum};
    Patterns trained = saved->settings.ignored;
    for (const nn::Parameter& parameter : model->parameters()) {
      if (!parameter.is_base && !is_adapter_matrix(parameter.name)) trained.push_back(parameter.name);
    }
    const Pretrained adapted(*checkpoint);
    state = adapted.base()->load(*model, adapted.base()->import_options({}, trained));
  }
  EngineState(engine).load_weights(state);
}

}  // namespace stoker
