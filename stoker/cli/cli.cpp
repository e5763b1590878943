#include "stoker/cli/cli.h"

#include <c10/util/Exception.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "stoker/base/log.h"
#include "stoker/cli/commands.h"

namespace stoker {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

constexpr auto kOverridesHelp = "Changes to the recipe, each as key.path=value";
constexpr auto kRunHelp = "A run's folder";
constexpr auto kCheckpointHelp = "last, best:METRIC or a path; by default the first best one, else the newest";

int dispatch(int argc, const char* const* argv, const Registry& registry) {
  CLI::App app("Trains neural networks from a recipe. To begin: stoker train quickstart", "stoker");
  app.set_version_flag("--version", "stoker " STOKER_VERSION);
  app.require_subcommand(0, 1);

  cli::TrainCommand train;
  CLI::App* train_parser = app.add_subcommand("train", "Start a run, or continue it");
  train_parser->add_option("recipe", train.recipe, "A file, a built-in's name or a run's folder")->required();
  train_parser->add_option("overrides", train.overrides, kOverridesHelp);
  train_parser->add_option("--out", train.out, "The run's folder; by default runs/NAME-HASH")->type_name("RUN");
  train_parser->add_flag("--fresh", train.fresh, "Start over, moving the old run aside");
  train_parser->add_option("--from", train.from, "Branch off from this optimizer state and position")
      ->type_name("CHECKPOINT");
  train_parser->add_option("--stop-at", train.stop_at, "Save and stop there, leaving the schedule as it is")
      ->type_name("DURATION");

  cli::EvalCommand eval;
  CLI::App* eval_parser = app.add_subcommand("eval", "Measure a trained model");
  eval_parser->add_option("run", eval.folder, kRunHelp)->required();
  eval_parser->add_option("overrides", eval.overrides, kOverridesHelp);
  eval_parser->add_option("--split", eval.split, "train, eval or test")->capture_default_str();
  eval_parser->add_option("--checkpoint", eval.checkpoint, kCheckpointHelp);
  eval_parser->add_flag("--json", eval.json, "Print one JSON object");

  cli::ExportCommand exporter;
  CLI::App* export_parser = app.add_subcommand("export", "Write the weights, and what Python needs to load them");
  export_parser->add_option("run", exporter.folder, kRunHelp)->required();
  export_parser->add_option("dir", exporter.target, "Where to write")->required();
  export_parser->add_option("--checkpoint", exporter.checkpoint, kCheckpointHelp);

  cli::ListCommand list;
  CLI::App* list_parser = app.add_subcommand("list", "Show built-in recipes and components, with their options");
  list_parser->add_option("kind", list.kind, "recipe, key, or a kind of component such as model");
  list_parser->add_option("name", list.name, "One of that kind");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (train_parser->parsed()) return train.run(registry);
  if (eval_parser->parsed()) return eval.run(registry);
  if (export_parser->parsed()) return exporter.run(registry);
  if (list_parser->parsed()) return list.run(registry);
  std::fputs(app.help().c_str(), stderr);
  return kBadInput;
}

int fail(const char* message, int status) {
  log::info("error: {}", message);
  return status;
}

}  // namespace

int run_command(int argc, const char* const* argv, const Registry& registry) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit should fail the write, as a full disk does.
  try {
    return dispatch(argc, argv, registry);
  } catch (const InputError& error) {
    return fail(error.what(), kBadInput);
  } catch (const c10::Error& error) {
    return fail(error.what_without_backtrace(), kFailure);
  } catch (const std::exception& error) {
    return fail(error.what(), kFailure);
  }
}

}  // namespace stoker
