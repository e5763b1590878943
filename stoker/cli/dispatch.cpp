// The commands' arguments and flags. They stand together because CLI11 is slow to compile.
#include "stoker/cli/dispatch.h"

#include <CLI/CLI.hpp>
#include <cstdio>

#include "stoker/base/exit_status.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/completion.h"
#include "stoker/cli/output.h"
#include "stoker/tasks/beam_search.h"

namespace stoker::cli {
namespace {

constexpr auto kOverridesHelp = "Changes to the recipe, each as key.path=value";
constexpr auto kRecipeHelp = "A file, a built-in's name or a run's folder";
constexpr auto kRunHelp = "A run's folder, or a sweep's for its winner";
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

CLI::App* declare(CLI::App& app, TrainCommand& command) {
  CLI::App* parser = app.add_subcommand("train", "Start a run, or continue it");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_option("--out", command.out, "The run's folder; by default runs/NAME-HASH")->type_name("RUN");
  parser->add_flag("--fresh", command.fresh, "Start over, moving the old run aside");
  parser->add_option("--from", command.from, "Branch off from this optimizer state and position")
      ->type_name("CHECKPOINT");
  parser->add_option("--stop-at", command.stop_at, "Save and stop there, leaving the schedule as it is")
      ->type_name("DURATION");
  parser
      ->add_option("--max-restarts", command.max_restarts,
                   "After a failure, continue from the newest checkpoint, this many times")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  parser->add_option("--hosts", command.hosts, "Spread the ranks over these hosts, reached by ssh")->type_name("A,B");
  parser->add_flag("--profile", command.profile, "Write a trace of the first steps to the run's trace.json");
  return parser;
}

CLI::App* declare(CLI::App& app, EvalCommand& command) {
  CLI::App* parser = app.add_subcommand("eval", "Measure a trained model");
  parser->add_option("run", command.folder, kRunHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  CLI::Option* split = parser->add_option("--split", command.split, "train, eval or test")->capture_default_str();
  parser
      ->add_option("--data", command.data,
                   "Score all of this labelled file or folder instead. Give it twice for sources and targets")
      ->allow_extra_args(false)
      ->excludes(split)
      ->type_name("PATH");
  parser->add_option("--checkpoint", command.checkpoint, kCheckpointHelp);
  parser->add_flag("--json", command.json, "Print one JSON object");
  return parser;
}

CLI::App* declare(CLI::App& app, PredictCommand& command) {
  CLI::App* parser =
      app.add_subcommand("predict", "Classify pictures, lines of text or the rows of a table, or translate");
  parser->add_option("run", command.folder, kRunHelp)->required();
  parser->add_option("inputs", command.inputs,
                     "Text files, tables, pictures or folders of them; by default, standard input");
  parser
      ->add_option("--text", command.columns,
                   "A table's column with the input, by name or number; by default the run's. Give it twice for pairs")
      ->allow_extra_args(false)
      ->type_name("COLUMN");
  parser
      ->add_option("--encoding", command.encoding,
                   "Of the text; by default the run's data.encoding for files, and UTF-8 for standard input")
      ->type_name("NAME");
  parser->add_option("--checkpoint", command.checkpoint, kCheckpointHelp);
  parser->add_option("--top-k", command.asking.top_k, "Give this many guesses")
      ->check(CLI::PositiveNumber)
      ->type_name("K");
  parser->add_option("--beam", command.asking.beam, "Hypotheses to follow; 1 is greedy. By default, task.beam")
      ->check(CLI::Range(int64_t{1}, Search::kWidestBeam))
      ->type_name("N");
  parser->add_option("--length-penalty", command.asking.length_penalty, "By default, task.length_penalty")
      ->check(CLI::Range(0.0, 10.0))
      ->type_name("POWER");
  parser->add_flag("--json", command.json, "Print a JSON object for each line, row or picture");
  return parser;
}

CLI::App* declare(CLI::App& app, ExportCommand& command) {
  CLI::App* parser = app.add_subcommand("export", "Write the weights, and what Python needs to load them");
  parser->add_option("run", command.folder, kRunHelp)->required();
  parser->add_option("dir", command.target, "Where to write")->required();
  parser->add_option("--checkpoint", command.checkpoint, kCheckpointHelp);
  return parser;
}

CLI::App* declare(CLI::App& app, SummaryCommand& command) {
  CLI::App* parser = app.add_subcommand("summary", "Show a model's layers, and the memory that training will take");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_flag("--json", command.json, "Print one JSON object");
  return parser;
}

CLI::App* declare(CLI::App& app, PlanCommand& command) {
  CLI::App* parser = app.add_subcommand("plan", "Rank the ways of laying a recipe out over some ranks");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_option("--ranks", command.ranks, "How many there are")
      ->required()
      ->check(CLI::Range(1, 1 << 20))
      ->type_name("N");
  parser->add_option("--memory", command.memory, "For tensors, on each: 16GB")->required()->type_name("SIZE");
  parser->add_option("--gflops", command.gflops, "GFLOP/s that each computes")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  parser->add_option("--bandwidth", command.bandwidth, "GB/s that each sends")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  parser->add_option("--top", command.top, "How many layouts to show")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  parser->add_flag("--json", command.json, "Print a JSON object for each layout that fits");
  return parser;
}

CLI::App* declare(CLI::App& app, SweepCommand& command) {
  CLI::App* parser = app.add_subcommand("sweep", "Train many variants of a recipe, and rank them");
  parser->add_option("sweep", command.sweep, "A file or a built-in's name")->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_option("--out", command.out, "The sweep's folder; by default runs/NAME-HASH")->type_name("DIR");
  return parser;
}

CLI::App* declare(CLI::App& app, ReportCommand& command) {
  CLI::App* parser = app.add_subcommand("report", "Compare runs and sweeps on one HTML page");
  parser->add_option("folders", command.folders, "Of runs or sweeps")->required();
  parser->add_option("--out", command.out, "By default report.html: in the folder if there is one, else here")
      ->type_name("FILE");
  return parser;
}

CLI::App* declare(CLI::App& app, ListCommand& command) {
  CLI::App* parser = app.add_subcommand("list", "Show built-in recipes and components, with their options");
  parser->add_option("kind", command.kind, "recipe, sweep, key, or a kind of component such as model");
  parser->add_option("name", command.name, "One of that kind");
  parser->add_flag("--markdown", command.markdown, "Print all keys and components as a reference page");
  return parser;
}

/// A command, and the part of the parser that fills it in.
template <class Command>
struct Declared {
  explicit Declared(CLI::App& app, Command start = {}) : command(std::move(start)), parser(declare(app, command)) {}

  explicit operator bool() const { return parser->parsed(); }

  mutable Command command;  // The parser writes to it.
  CLI::App* parser;
};

}  // namespace

int dispatch(const std::string& program, std::vector<std::string> arguments, const Registry& registry,
             const std::string& usual_recipe, const std::function<const Group&()>& join_ranks) {
  CLI::App app(fmt::format("Trains neural networks from a recipe. To begin: {} train {}", program,
                           usual_recipe.empty() ? "quickstart" : usual_recipe),
               program);
  app.set_version_flag("--version", describe_build);
  app.require_subcommand(0, 1);
  const Declared<TrainCommand> train(app, {.arguments = arguments});
  const Declared<EvalCommand> eval(app);
  const Declared<PredictCommand> predict(app);
  const Declared<ExportCommand> exporter(app);
  const Declared<SummaryCommand> summary(app);
  const Declared<PlanCommand> plan(app);
  const Declared<SweepCommand> sweep(app);
  const Declared<ReportCommand> report(app);
  const Declared<ListCommand> list(app);
  std::string shell;
  CLI::App* completion_parser =
      app.add_subcommand("completion", "Print a script that completes this command in a shell");
  completion_parser->add_option("shell", shell, "bash, zsh or fish")->required();

  const auto flags = flags_by_subcommand(app);
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == kCompleteCommand) {
    for (const std::string& word : complete(arguments.back(), flags, registry)) print_line(word);
    return 0;
  }
  if (!usual_recipe.empty() && !flags.contains(first) && first != "--version" && first != "--help" && first != "-h")
    arguments.insert(arguments.begin(), {"train", usual_recipe});
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (train) return train.command.run(registry, join_ranks());
  if (eval) return eval.command.run(registry, join_ranks());
  if (predict) return predict.command.run(registry);
  if (exporter) return exporter.command.run(registry);
  if (summary) return summary.command.run(registry);
  if (plan) return plan.command.run(registry);
  if (sweep) return sweep.command.run(registry);
  if (report) return report.command.run();
  if (list) return list.command.run(registry);
  if (completion_parser->parsed()) {
    print_text(completion_script(shell, program));
    return 0;
  }
  std::fputs(app.help().c_str(), stderr);
  return kBadInput;
}

}  // namespace stoker::cli
