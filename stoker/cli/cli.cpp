#include "stoker/cli/cli.h"

#include <c10/util/Exception.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/completion.h"
#include "stoker/cli/launcher.h"
#include "stoker/comm/job.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/tasks/beam_search.h"
#include "stoker/trainer/builtins.h"
#include "stoker/trainer/trainer.h"

namespace stoker {
namespace {

constexpr auto kOverridesHelp = "Changes to the recipe, each as key.path=value";
constexpr auto kRecipeHelp = "A file, a built-in's name or a run's folder";
constexpr auto kRunHelp = "A run's folder";
constexpr auto kCheckpointHelp =
    "last, best:METRIC, average:N or a path; by default the first best one, else the newest";

std::map<std::string, std::vector<std::string>> flags_by_subcommand(const CLI::App& app) {
  std::map<std::string, std::vector<std::string>> flags;
  for (const CLI::App* command : app.get_subcommands({})) {
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) flags[command->get_name()].push_back("--" + name);
    }
  }
  return flags;
}

/// `usual_recipe`, unless empty, is what to train if the arguments name no subcommand.
int dispatch(int argc, const char* const* argv, const Registry& registry, const std::string& usual_recipe,
             const Group& group) {
  const std::string program = fs::path(argv[0]).filename();
  std::vector<std::string> arguments(argv + 1, argv + argc);
  CLI::App app(fmt::format("Trains neural networks from a recipe. To begin: {} train {}", program,
                           usual_recipe.empty() ? "quickstart" : usual_recipe),
               program);
  app.set_version_flag("--version", cli::describe_build);
  app.require_subcommand(0, 1);

  cli::TrainCommand train{.arguments = arguments};
  CLI::App* train_parser = app.add_subcommand("train", "Start a run, or continue it");
  train_parser->add_option("recipe", train.recipe, kRecipeHelp)->required();
  train_parser->add_option("overrides", train.overrides, kOverridesHelp);
  train_parser->add_option("--out", train.out, "The run's folder; by default runs/NAME-HASH")->type_name("RUN");
  train_parser->add_flag("--fresh", train.fresh, "Start over, moving the old run aside");
  train_parser->add_option("--from", train.from, "Branch off from this optimizer state and position")
      ->type_name("CHECKPOINT");
  train_parser->add_option("--stop-at", train.stop_at, "Save and stop there, leaving the schedule as it is")
      ->type_name("DURATION");
  train_parser
      ->add_option("--max-restarts", train.max_restarts,
                   "After a failure, continue from the newest checkpoint, this many times")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  train_parser->add_option("--hosts", train.hosts, "Spread the ranks over these hosts, reached by ssh")
      ->type_name("A,B");
  train_parser->add_flag("--profile", train.profile, "Write a trace of the first steps to the run's trace.json");

  cli::EvalCommand eval;
  CLI::App* eval_parser = app.add_subcommand("eval", "Measure a trained model");
  eval_parser->add_option("run", eval.folder, kRunHelp)->required();
  eval_parser->add_option("overrides", eval.overrides, kOverridesHelp);
  eval_parser->add_option("--split", eval.split, "train, eval or test")->capture_default_str();
  eval_parser->add_option("--checkpoint", eval.checkpoint, kCheckpointHelp);
  eval_parser->add_flag("--json", eval.json, "Print one JSON object");

  cli::PredictCommand predict;
  CLI::App* predict_parser = app.add_subcommand("predict", "Classify pictures or lines of text, or translate");
  predict_parser->add_option("run", predict.folder, kRunHelp)->required();
  predict_parser->add_option("inputs", predict.inputs, "Files, or folders of pictures; by default, standard input");
  predict_parser->add_option("--checkpoint", predict.checkpoint, kCheckpointHelp);
  predict_parser->add_option("--top-k", predict.asking.top_k, "Give this many guesses")
      ->check(CLI::PositiveNumber)
      ->type_name("K");
  predict_parser->add_option("--beam", predict.asking.beam, "Hypotheses to follow; 1 is greedy. By default, task.beam")
      ->check(CLI::Range(int64_t{1}, Search::kWidestBeam))
      ->type_name("N");
  predict_parser->add_option("--length-penalty", predict.asking.length_penalty, "By default, task.length_penalty")
      ->check(CLI::Range(0.0, 10.0))
      ->type_name("POWER");
  predict_parser->add_flag("--json", predict.json, "Print a JSON object for each line or picture");

  cli::ExportCommand exporter;
  CLI::App* export_parser = app.add_subcommand("export", "Write the weights, and what Python needs to load them");
  export_parser->add_option("run", exporter.folder, kRunHelp)->required();
  export_parser->add_option("dir", exporter.target, "Where to write")->required();
  export_parser->add_option("--checkpoint", exporter.checkpoint, kCheckpointHelp);

  cli::SummaryCommand summary;
  CLI::App* summary_parser =
      app.add_subcommand("summary", "Show a model's layers, and the memory that training will take");
  summary_parser->add_option("recipe", summary.recipe, kRecipeHelp)->required();
  summary_parser->add_option("overrides", summary.overrides, kOverridesHelp);
  summary_parser->add_flag("--json", summary.json, "Print one JSON object");

  cli::PlanCommand plan;
  CLI::App* plan_parser = app.add_subcommand("plan", "Rank the ways of laying a recipe out over some ranks");
  plan_parser->add_option("recipe", plan.recipe, kRecipeHelp)->required();
  plan_parser->add_option("overrides", plan.overrides, kOverridesHelp);
  plan_parser->add_option("--ranks", plan.ranks, "How many there are")
      ->required()
      ->check(CLI::Range(1, 1 << 20))
      ->type_name("N");
  plan_parser->add_option("--memory", plan.memory, "For tensors, on each: 16GB")->required()->type_name("SIZE");
  plan_parser->add_option("--gflops", plan.gflops, "GFLOP/s that each computes")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  plan_parser->add_option("--bandwidth", plan.bandwidth, "GB/s that each sends")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  plan_parser->add_option("--top", plan.top, "How many layouts to show")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  plan_parser->add_flag("--json", plan.json, "Print a JSON object for each layout that fits");

  cli::SweepCommand sweep;
  CLI::App* sweep_parser = app.add_subcommand("sweep", "Train many variants of a recipe, and rank them");
  sweep_parser->add_option("sweep", sweep.sweep, "A file or a built-in's name")->required();
  sweep_parser->add_option("overrides", sweep.overrides, kOverridesHelp);
  sweep_parser->add_option("--out", sweep.out, "The sweep's folder; by default runs/NAME-HASH")->type_name("DIR");

  cli::ReportCommand report;
  CLI::App* report_parser = app.add_subcommand("report", "Compare runs and sweeps on one HTML page");
  report_parser->add_option("folders", report.folders, "Of runs or sweeps")->required();
  report_parser->add_option("--out", report.out, "By default report.html: in the folder if there is one, else here")
      ->type_name("FILE");

  cli::ListCommand list;
  CLI::App* list_parser = app.add_subcommand("list", "Show built-in recipes and components, with their options");
  list_parser->add_option("kind", list.kind, "recipe, sweep, key, or a kind of component such as model");
  list_parser->add_option("name", list.name, "One of that kind");
  list_parser->add_flag("--markdown", list.markdown, "Print all keys and components as a reference page");

  std::string shell;
  CLI::App* completion_parser =
      app.add_subcommand("completion", "Print a script that completes this command in a shell");
  completion_parser->add_option("shell", shell, "bash, zsh or fish")->required();

  const auto flags = flags_by_subcommand(app);
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == cli::kCompleteCommand) {
    for (const std::string& word : cli::complete(arguments.back(), flags, registry)) cli::print_line(word);
    return 0;
  }
  if (!usual_recipe.empty() && !flags.contains(first) && first != "--version" && first != "--help" && first != "-h")
    arguments.insert(arguments.begin(), {"train", usual_recipe});
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    return !group.is_leader() || app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (train_parser->parsed()) return train.run(registry, group);
  if (eval_parser->parsed()) return eval.run(registry, group);
  if (!group.is_leader()) return 0;
  if (predict_parser->parsed()) return predict.run(registry);
  if (export_parser->parsed()) return exporter.run(registry);
  if (summary_parser->parsed()) return summary.run(registry);
  if (plan_parser->parsed()) return plan.run(registry);
  if (sweep_parser->parsed()) return sweep.run(registry);
  if (report_parser->parsed()) return report.run();
  if (list_parser->parsed()) return list.run(registry);
  if (completion_parser->parsed()) {
    fmt::print("{}", cli::completion_script(shell, program));
    return 0;
  }
  std::fputs(app.help().c_str(), stderr);
  return kBadInput;
}

/// What the exception being handled means for the command.
Failure current_failure(int64_t rank) {
  try {
    throw;
  } catch (const ReportedFailure& reported) {
    return reported.failure();
  } catch (const InputError& error) {
    return {rank, kBadInput, error.what()};
  } catch (const Diverged& error) {
    return {rank, kLastingFailure, error.what()};
  } catch (const PassingShortage& error) {
    return {rank, kPassingShortage, error.what()};
  } catch (const OutOfMemory& error) {
    return {rank, kLastingFailure, error.what()};
  } catch (const c10::Error& error) {
    return {rank, kFailure, error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {rank, kFailure, error.what()};
  }
}

int run(int argc, const char* const* argv, const Registry& registry, const std::string& usual_recipe) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit should fail the write, as a full disk does.
  std::optional<Job> job;
  try {
    return dispatch(argc, argv, registry, usual_recipe, job.emplace().world());
  } catch (const std::exception&) {
    const Failure failure = current_failure(job ? job->world().rank() : 0);
    const int status = failure.status == kBadInput || !cli::Launcher::id().empty() ? failure.status : kFailure;
    if (!job || job->world().size() == 1) {
      log::info("error: {}", failure.message);
      return status;
    }
    job->report(failure);
    log::info("error on rank {}: {}", failure.rank, failure.message);
    Job::abort(status);
  }
}

}  // namespace

int run_command(int argc, const char* const* argv, const Registry& registry) { return run(argc, argv, registry, ""); }

int run_command(int argc, const char* const* argv, const Recipe& recipe) {
  Registry registry = builtin_components();
  registry.adopt(recipe.name, recipe.write());
  return run(argc, argv, registry, recipe.name);
}

}  // namespace stoker
