#include "stoker/trainer/announce.h"

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/split_plan.h"
#include "stoker/data/text/language_schema.h"
#include "stoker/engine/memory_policy.h"
#include "stoker/engine/model_state.h"
#include "stoker/parallel/pipeline_schedule.h"

namespace stoker {
namespace {

std::string describe_hardware(const Setup& setup) {
  const Engine& engine = setup.engine;
  const EngineOptions& options = setup.recipe.train.engine;
  const Scoped policy(kernels::Policy{options.kernels});
  const bool tuned = kernels::is_tuned_for(at::dtype(options.half_type().value_or(options.full_type())));
  const int threads = at::get_num_threads();
  std::string each = engine.device().is_cpu()
                         ? fmt::format("{} CPU thread{} with {} kernels", threads, threads == 1 ? "" : "s",
                                       tuned ? kernels::instruction_set() : "ATen's")
                         : "a GPU";
  if (engine.group().size() == 1) return each;
  const int64_t zero = setup.recipe.parallel.zero;
  const MeshShape shape = engine.mesh().shape();
  const std::string grid = shape.data == shape.ranks() ? "" : fmt::format(" ({})", shape.str());
  return fmt::format("{} ranks{}{}, each {}", shape.ranks(), grid, zero == 0 ? "" : fmt::format(" with ZeRO {}", zero),
                     each);
}

void describe_classes(const Json& schema) {
  constexpr size_t kMostShown = 100;
  if (target_of(schema) == Target::kNumbers) {
    const auto [means, deviations] = TargetScale::of(schema);
    for (size_t i = 0; i < means.size(); ++i)
      log::info("{} has the mean {:.6g} and the standard deviation {:.6g}, which is the unit of the loss",
                schema["classes"][i].get<std::string>(), means[i], deviations[i]);
    return;
  }
  if (!schema.contains("classes") || !schema.contains("class_counts") || schema["classes"].empty()) return;
  std::vector<std::string> entries;
  for (const Json& name : schema["classes"])
    entries.push_back(
        fmt::format("{} ({})", name.get<std::string>(), format_count(schema["class_counts"].at(entries.size()))));
  log::info(
      "{} {}: {}", format_count(std::ssize(entries)),
      target_of(schema) == Target::kTags ? "tags, with their training words" : "classes, with their training samples",
      list_some(entries, kMostShown));
  if (entries.size() > kMostShown)
    log::write(log::Level::kFileOnly, "all classes: " + list_some(entries, entries.size()));
}

void describe_data(const Trainer& trainer) {
  const Setup& setup = trainer.setup();
  const int64_t evaluated = setup.data->for_evaluation(Split::kEval)->size();
  log::info("data: {}, {} samples to train on and {} to evaluate{}", setup.recipe.data.name(),
            format_count(trainer.plan().samples), format_count(evaluated),
            evaluated == 0 ? "" : fmt::format(", from {}", describe(eval_source_of(setup.schema))));
  describe_classes(setup.schema);
  if (LanguageSchema::describes(setup.schema) &&
      LanguageSchema::from(setup.schema).samples != LanguageSchema::Samples::kText) {
    log::info("the first sample, with its scored tokens in ⟦ ⟧:\n{:.2000}",
              setup.data->for_training()->preview(0).at("tokens").get<std::string>());
  }
  if (evaluated > 0 && setup.schema.contains("bleu_tokenizer"))
    log::info("BLEU uses sacreBLEU's {} tokenizer, which suits the targets' script",
              setup.schema["bleu_tokenizer"].get<std::string>());
}

void describe_pipeline(const Trainer& trainer) {
  const Engine& engine = trainer.setup().engine;
  const ParallelOptions& parallel = trainer.setup().recipe.parallel;
  const auto micro_batches =
      std::ssize(engine.partition().micro_batches(trainer.plan().samples_in(trainer.plan().longest_batch_step())));
  const double waiting = bubble(parallel.pipeline, parallel.stages_on_a_rank(), micro_batches);
  log::info("pipeline: stages of {} blocks, with {} micro-batch{} by {}", engine.model_state().stages().sizes(),
            micro_batches, micro_batches == 1 ? "" : "es", Codec<PipelineSchedule>::write(parallel.schedule, {}).text);
  if (waiting >= 0.5) {
    log::warn("its ranks wait for each other {:.0f}% of the time; a smaller train.micro_batch_size keeps them busier",
              100 * waiting / (1 + waiting));
  }
}

void describe_adapters(const Setup& setup, const LoraOptions& lora) {
  const auto matrices = std::ranges::count_if(setup.model->parameters(), is_adapter_matrix, &nn::Parameter::name);
  log::info("lora: rank {} on {} linear layers; the frozen weights take {}{}", lora.rank, matrices / 2,
            format_bytes(static_cast<double>(setup.engine.parameters().frozen_bytes())),
            setup.engine.splits_model() ? " on this rank" : "");
  if (!setup.recipe.init.from && std::ranges::none_of(setup.model->parameters(), &nn::Parameter::is_loaded))
    log::warn("there is no init.from, so the frozen weights keep their random values");
}

void warn_of_slow_precision(Precision precision) {
  if (precision == Precision::kBf16 && !kernels::has_bf16_instructions())
    log::warn("this CPU has no bf16 instructions, so products take the slower way through fp32; expect little gain");
  if (precision == Precision::kInt16 && !kernels::has_fast_int16())
    log::warn("this CPU multiplies int16 no faster than fp32, so expect no gain; train.precision=fastest avoids that");
  if (precision == Precision::kFp16) log::warn("fp16 on a CPU is for checking, and far slower than fp32; try bf16");
}

}  // namespace

void announce(const Trainer& trainer) {
  const Setup& setup = trainer.setup();
  const Recipe& recipe = setup.recipe;
  const Engine& engine = setup.engine;
  const EngineOptions& options = recipe.train.engine;
  const Duration duration = recipe.train.duration_for(trainer.plan());
  describe_data(trainer);
  log::info("model: {}, {} parameters{}, on {}", recipe.model.name(), format_count(engine.parameters().count()),
            recipe.init.freeze.empty() && !recipe.lora ? "" : " to train", describe_hardware(setup));
  if (recipe.lora) describe_adapters(setup, *recipe.lora);
  const bool counts_steps = !duration.is_time() && duration.unit != Duration::Unit::kSteps;
  log::info("training: {}{} with {} at batch size {}, in {}{}", duration.str(),
            counts_steps ? fmt::format(" ({} steps)", format_count(trainer.plan().steps_in(duration))) : "",
            recipe.optimizer.name(), recipe.train.batch_size.str(),
            Codec<Precision>::write(options.resolved_precision(), {}).text,
            options.precision == Precision::kFastest ? ", the fastest precision here" : "");
  if (recipe.parallel.pipeline > 1) describe_pipeline(trainer);
  if (recipe.parallel.offload == Offloading::kOptimizer) {
    log::info("offload: {}", engine.parameters().offloads()
                                 ? "the CPU keeps and updates the master weights and the optimizer's state"
                                 : "there is nothing to move, because the whole run is on the CPU");
  }
  if (options.micro_batch_size.is_auto)
    log::info("memory: {} allows {}", engine.memory().budget().str(), engine.memory().describe_micro_batches());
  if (engine.device().is_cpu()) warn_of_slow_precision(options.precision);
}

}  // namespace stoker
