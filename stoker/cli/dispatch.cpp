// The arguments, flags and examples of every command. They are in one file because CLI11 is slow to compile.
#include "stoker/cli/dispatch.h"

#include <CLI/CLI.hpp>
#include <cstdio>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/terminal.h"
#include "stoker/base/text.h"
#include "stoker/base/wrap.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/completion.h"
#include "stoker/cli/help.h"
#include "stoker/cli/output.h"
#include "stoker/generation/beam_search.h"

namespace stoker::cli {
namespace {

using FlagsByCommand = std::map<std::string, std::vector<std::string>>;

constexpr auto kOverridesHelp =
    "Changes to the recipe, each written as key.path=value, such as train.batch_size=64. `stoker list key` shows the "
    "keys.";
constexpr auto kRecipeHelp =
    "The recipe: a YAML file, the name of a built-in recipe (see `stoker list`), or the folder of an earlier run.";
constexpr auto kRunHelp = "The folder of a run. Given the folder of a sweep, its best trial is used.";
constexpr auto kCheckpointHelp =
    "The checkpoint to use: last, best:METRIC, average:N (the mean of the last N) or a path. The default is the best "
    "one by the first metric of checkpoint.best, or else the newest.";

/// Returns a validator that accepts numbers from `low` to `high`. Its error message says that the value must be `rule`.
CLI::Validator number_check(const std::string& rule, double low, double high = HUGE_VAL) {
  return {[=](const std::string& text) {
            const std::optional<double> number = parse_number(text);
            return number && *number >= low && *number <= high ? "" : fmt::format("must be {}; got {}", rule, text);
          },
          ""};
}

CLI::Validator at_least(int low) { return number_check(fmt::format("a number of at least {}", low), low); }
CLI::Validator above_zero() { return number_check("a number above 0", std::numeric_limits<double>::min()); }
CLI::Validator in_range(double low, double high) {
  return number_check(fmt::format("a number from {} to {}", low, high), low, high);
}

CLI::App* declare(CLI::App& app, TrainCommand& command) {
  CLI::App* parser = app.add_subcommand("train", "Start a training run, or continue one that was stopped.");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser
      ->add_option("--out", command.out,
                   "The folder for the run's checkpoints, metrics and log. The default is runs/NAME-HASH.")
      ->type_name("RUN");
  parser->add_flag("--fresh", command.fresh,
                   "Start from step 0 even if the folder already has a run. The old run is renamed, not deleted.");
  parser
      ->add_option("--from", command.from,
                   "Start a new run from the weights, optimizer state and step of this checkpoint or run.")
      ->type_name("CHECKPOINT");
  parser
      ->add_option("--stop-at", command.stop_at,
                   "Save and stop at this point, such as '2 epochs' or '500 steps'. The learning-rate schedule does "
                   "not change, so the run can be continued later.")
      ->type_name("DURATION");
  parser
      ->add_option("--max-restarts", command.max_restarts,
                   "After a failure, restart from the newest checkpoint up to N times. The default is 0.")
      ->check(at_least(0))
      ->type_name("N");
  parser
      ->add_option("--hosts", command.hosts,
                   "Spread the ranks (processes) over these hosts, which are separated by commas and reached by ssh.")
      ->type_name("A,B");
  parser->add_flag("--profile", command.profile,
                   "Record the timing of the first steps in the run's trace.json, which Perfetto can open.");
  parser->footer(R"(
Train a built-in recipe. The same command continues it after Ctrl-C:
stoker train quickstart
Change the learning rate, and choose the run's folder:
stoker train quickstart optimizer.lr=0.05 --out runs/first
Train your own recipe on four ranks, and pause after one epoch:
stoker train recipe.yaml parallel.data=4 --stop-at '1 epoch')");
  return parser;
}

CLI::App* declare(CLI::App& app, EvalCommand& command) {
  CLI::App* parser = app.add_subcommand("eval", "Measure the loss and the metrics of a trained model.");
  parser->add_option("run", command.folder, kRunHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  CLI::Option* split_option =
      parser
          ->add_option("--split", command.split,
                       "The part of the run's data to evaluate on: train, eval or test. The default is eval.")
          ->type_name("SPLIT");
  parser
      ->add_option("--data", command.data,
                   "Evaluate on all of this labelled file or folder instead of the run's data. For translation, give "
                   "the flag twice: first the sources, then the targets.")
      ->allow_extra_args(false)
      ->excludes(split_option)
      ->type_name("PATH");
  parser->add_option("--checkpoint", command.checkpoint, kCheckpointHelp)->type_name("WHICH");
  parser->add_flag("--json", command.json, "Print the results as one JSON object.");
  parser->footer(R"(
Evaluate a run on its validation data:
stoker eval runs/first
Evaluate its newest checkpoint on the test split, for a script to read:
stoker eval runs/first --split test --checkpoint last --json
Evaluate it on other labelled data:
stoker eval runs/first --data new-photos)");
  return parser;
}

/// Declares the argument and the flags that `predict` and `chat` share. `max_tokens` is the default of its flag.
void declare_model(CLI::App& parser, ModelArguments& model, int max_tokens) {
  parser
      .add_option("run", model.folder,
                  std::string(kRunHelp) + " A language model may also be an export, a PEFT adapter or hf://ORG/NAME.")
      ->required();
  parser.add_option("--checkpoint", model.checkpoint, kCheckpointHelp)->type_name("WHICH");
  parser
      .add_option("--device", model.device,
                  "Where the model runs: cpu, cuda or cuda:N. The default is a GPU if there is one.")
      ->type_name("DEVICE");
  parser
      .add_option("--max-tokens", model.options.max_tokens,
                  fmt::format("The most tokens in a language model's answer. The default is {}.", max_tokens))
      ->check(in_range(1, 1 << 20))
      ->type_name("N");
  parser
      .add_option(
          "--temperature", model.options.temperature,
          "How randomly a language model chooses its tokens, such as 0.7. The default is 0, which always takes the "
          "most probable one.")
      ->check(in_range(0, 100))
      ->type_name("T");
  parser
      .add_option(
          "--top-p", model.options.top_p,
          "Draw only from the most probable tokens that together have this probability, such as 0.9. With it, the "
          "default temperature is 1.")
      ->check(in_range(0, 1))
      ->type_name("P");
  parser.add_option("--seed", model.options.seed, "The seed of those draws. The default is 0.")
      ->check(at_least(0))
      ->type_name("S");
  parser
      .add_option("--system", model.options.system,
                  "A chat model's system message. The default is that of its chat template.")
      ->type_name("TEXT");
}

CLI::App* declare(CLI::App& app, ChatCommand& command) {
  CLI::App* parser = app.add_subcommand("chat", "Talk to a language model. Each line of input is one message.");
  declare_model(*parser, command, 1024);
  parser->footer(R"(
Talk to a model that you have fine-tuned:
stoker chat runs/mine
Talk to a model from the hub, with varied answers:
stoker chat hf://HuggingFaceTB/SmolLM2-135M-Instruct --temperature 0.7)");
  return parser;
}

CLI::App* declare(CLI::App& app, PredictCommand& command) {
  CLI::App* parser = app.add_subcommand("predict", "Classify images or text, translate, or answer prompts.");
  declare_model(*parser, command, 256);
  parser->add_option("inputs", command.inputs,
                     "Text files, tables, images or folders of images. Without any, or for -, lines are read from "
                     "standard input.");
  parser
      ->add_option("--text", command.columns,
                   "The name or number of the table column that holds the text. The default is the column that the "
                   "run was trained on. For sentence pairs, give the flag twice.")
      ->allow_extra_args(false)
      ->type_name("COLUMN");
  parser
      ->add_option("--encoding", command.encoding,
                   "The character encoding of the input, such as windows-1252. The default is the run's data.encoding "
                   "for files, and UTF-8 for standard input.")
      ->type_name("NAME");
  parser->add_option("--top-k", command.options.top_k, "Print the K most probable classes. The default is 1.")
      ->check(at_least(1))
      ->type_name("K");
  parser
      ->add_option("--beam", command.options.beam,
                   "The width of the beam search in translation; 1 is greedy search. The default is the run's "
                   "task.beam.")
      ->check(in_range(1, static_cast<double>(BeamSearchOptions::kWidestBeam)))
      ->type_name("N");
  parser
      ->add_option("--length-penalty", command.options.length_penalty,
                   "How strongly beam search favours longer translations, from 0 (not at all) to 10. The default is "
                   "the run's task.length_penalty.")
      ->check(in_range(0, 10))
      ->type_name("X");
  parser->add_flag("--json", command.json, "Print one JSON object for each line, row or image.");
  parser->footer(R"(
Classify every image in a folder, with the three most probable classes:
stoker predict runs/photos new-photos --top-k 3
Classify one column of a table:
stoker predict runs/reviews reviews.csv --text review --json
Translate a file line by line:
stoker predict runs/en-de --beam 4 < test.en > test.de
Have a language model answer each line:
stoker predict runs/mine questions.txt --max-tokens 100 --json)");
  return parser;
}

CLI::App* declare(CLI::App& app, ExportCommand& command) {
  CLI::App* parser =
      app.add_subcommand("export", "Write a model's weights in a form that Python or llama.cpp can load.");
  parser->add_option("run", command.folder, kRunHelp)->required();
  parser->add_option("dir", command.target, "The folder to write the weights and their configuration to.")->required();
  parser->add_option("--checkpoint", command.checkpoint, kCheckpointHelp)->type_name("WHICH");
  parser
      ->add_option(
          "--format", command.format,
          "transformers writes the whole model, with any adapters merged, and is the default. peft writes only "
          "the adapters. gguf writes a language model for llama.cpp.")
      ->type_name("FORMAT");
  parser
      ->add_option("--type", command.type,
                   "The type of the weights: f32, f16, bf16, or for gguf q8_0. The default is f32.")
      ->type_name("TYPE");
  parser->footer(R"(
Write model.safetensors and config.json to the folder exported:
stoker export runs/first exported
Export the mean of the last two checkpoints:
stoker export runs/first exported --checkpoint average:2
Write a language model as mine/model.gguf, with 8-bit weights:
stoker export runs/mine mine --format gguf --type q8_0)");
  return parser;
}

CLI::App* declare(CLI::App& app, SummaryCommand& command) {
  CLI::App* parser = app.add_subcommand("summary", "Show a model's layers and the memory that training will need.");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_flag("--json", command.json, "Print the summary as one JSON object.");
  parser->footer(R"(
Show the layers, parameters, FLOPs and memory of a built-in recipe:
stoker summary quickstart
Check whether a larger batch fits in 2 GB:
stoker summary quickstart train.batch_size=1024 train.memory_limit=2GB)");
  return parser;
}

CLI::App* declare(CLI::App& app, PlanCommand& command) {
  CLI::App* parser = app.add_subcommand("plan", "Find the fastest parallel layouts that fit in memory.");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_option("--ranks", command.ranks, "The number of ranks (processes or GPUs) to plan for.")
      ->required()
      ->check(in_range(1, 1 << 20))
      ->type_name("N");
  parser->add_option("--memory", command.memory, "The memory that each rank has for tensors, such as 16GB.")
      ->required()
      ->type_name("SIZE");
  parser
      ->add_option("--gflops", command.gflops,
                   fmt::format("The compute speed of each rank, in GFLOP/s. The default is {:g}.", command.gflops))
      ->check(above_zero())
      ->type_name("X");
  parser
      ->add_option(
          "--bandwidth", command.bandwidth,
          fmt::format("The speed at which each rank sends data, in GB/s. The default is {:g}.", command.bandwidth))
      ->check(above_zero())
      ->type_name("X");
  parser->add_option("--top", command.top, fmt::format("Show the N fastest layouts. The default is {}.", command.top))
      ->check(at_least(1))
      ->type_name("N");
  parser->add_flag("--json", command.json, "Print one JSON object for each layout that fits.");
  parser->footer(R"(
List the layouts for eight ranks with 16 GB each:
stoker plan recipe.yaml --ranks 8 --memory 16GB
Plan for fast GPUs with fast links:
stoker plan recipe.yaml --ranks 8 --memory 80GB --gflops 4e5 --bandwidth 200)");
  return parser;
}

CLI::App* declare(CLI::App& app, SweepCommand& command) {
  CLI::App* parser = app.add_subcommand("sweep", "Train many variants of a recipe, and rank them.");
  parser
      ->add_option("sweep", command.sweep,
                   "The sweep: a YAML file, or the name of a built-in sweep (see `stoker list sweep`).")
      ->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser
      ->add_option("--out", command.out,
                   "The folder for the sweep's trials, results and report. The default is runs/NAME-HASH.")
      ->type_name("DIR");
  parser->footer(R"(
Run every trial of a sweep. The same command continues it after Ctrl-C:
stoker sweep sweep.yaml --out runs/tuning
Try the sweep out with short trials:
stoker sweep sweep.yaml 'train.duration=20 steps')");
  return parser;
}

CLI::App* declare(CLI::App& app, ReportCommand& command) {
  CLI::App* parser = app.add_subcommand("report", "Compare runs and sweeps on one HTML page.");
  parser->add_option("folders", command.folders, "The folders of the runs or sweeps to compare.")->required();
  parser
      ->add_option("--out", command.out,
                   "The HTML file to write. The default is report.html, in the given folder if there is only one, and "
                   "otherwise in the current folder.")
      ->type_name("FILE");
  parser->footer(R"(
Plot one run, in runs/first/report.html:
stoker report runs/first
Compare two runs:
stoker report runs/first runs/second --out comparison.html)");
  return parser;
}

CLI::App* declare(CLI::App& app, ListCommand& command) {
  CLI::App* parser = app.add_subcommand("list", "Show the built-in recipes, components and their options.");
  parser->add_option("kind", command.kind,
                     "What to list: recipe, sweep, key (the keys of a recipe), or a kind of component such as model "
                     "or optimizer. Without it, an overview is shown.");
  parser->add_option("name", command.name,
                     "The recipe, sweep or component to show in full. After key, the start of the keys to show.");
  parser->add_flag("--markdown", command.markdown, "Print all keys and components as a reference page in Markdown.");
  parser->footer(R"(
Show all recipes and components:
stoker list
Copy a built-in recipe, to edit it:
stoker list recipe quickstart > recipe.yaml
Show the options of one optimizer:
stoker list optimizer adamw
Show the keys under train:
stoker list key train)");
  return parser;
}

CLI::App* declare_completion(CLI::App& app, std::string& shell) {
  CLI::App* parser = app.add_subcommand("completion", "Print a script that sets up Tab completion in a shell.");
  parser->add_option("shell", shell, "The shell to write the script for: bash, zsh or fish.")->required();
  parser->footer(R"(
Turn completion on in fish:
stoker completion fish | source
Save the script for bash, and then source that file from ~/.bashrc:
stoker completion bash > ~/.stoker-completion.bash)");
  return parser;
}

/// A `Declared` pairs a command with the subcommand parser that fills in its fields.
template <class Command>
struct Declared {
  explicit Declared(CLI::App& app, Command start = {}) : command(std::move(start)), parser(declare(app, command)) {}

  explicit operator bool() const { return parser->parsed(); }

  mutable Command command;  // The parser writes to it.
  CLI::App* parser;
};

std::vector<std::string> long_flags(const CLI::App& parser) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : parser.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

FlagsByCommand flags_by_command(const CLI::App& app) {
  FlagsByCommand flags;
  for (const CLI::App* parser : app.get_subcommands({})) flags[parser->get_name()] = long_flags(*parser);
  return flags;
}

/// Returns what a user types to reach a parser, such as "stoker" or "stoker train".
std::string invocation_of(const CLI::App& parser) {
  return (parser.get_parent() == nullptr ? "" : parser.get_parent()->get_name() + " ") + parser.get_name();
}

void add_to_help(HelpPage& page, const CLI::Option& option) {
  if (option.get_positional()) {
    std::string name = option.get_name();
    for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (option.get_items_expected_max() > 1) name += "...";
    page.usage += option.get_required() ? " " + name : " [" + name + "]";
    page.arguments.push_back({name, option.get_description()});
    return;
  }
  std::string name = (option.get_snames().empty() ? "" : "-" + option.get_snames().front() + ", ") + option.get_name();
  // CLI11 appends the descriptions of validators to the type's name, after a colon.
  if (option.get_items_expected_max() > 0) name += " " + split(option.get_type_name(), ':').front();
  if (option.get_required()) page.usage += " " + name;
  page.options.push_back({name, option.get_description()});
}

/// Collects the help of the program or of one command. The parser's footer holds the examples.
HelpPage help_page(const CLI::App& parser) {
  HelpPage page{.program = (parser.get_parent() == nullptr ? parser : *parser.get_parent()).get_name(),
                .usage = invocation_of(parser),
                .description = parser.get_description(),
                .examples = parser.get_footer()};
  for (const CLI::App* command : parser.get_subcommands({}))
    page.commands.push_back({command->get_name(), command->get_description()});
  for (const CLI::Option* option : parser.get_options()) add_to_help(page, *option);
  page.usage += page.commands.empty() ? " [OPTIONS]" : " COMMAND [ARGUMENTS]";
  return page;
}

[[noreturn]] void fail_usage(const CLI::App& parser, const std::string& problem) {
  throw InputError("{}\nSee `{} --help`.", problem, invocation_of(parser));
}

/// An unknown flag is reported first, because it is often the cause of the parser's own error: `--rank` for `--ranks`
/// also leaves a required flag missing.
[[noreturn]] void fail_parse(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App* command = app.get_subcommands().empty() ? &app : app.get_subcommands().front();
  for (const CLI::App* parser : {&app, command}) {
    for (const std::string& word : parser->remaining()) {
      if (word == "--") break;
      if (!word.starts_with('-') || word == "-") continue;
      const std::string flag = split(word, '=').front();
      const bool is_key = flag.find('.') != std::string::npos && parser->get_option_no_throw("overrides") != nullptr;
      fail_usage(*parser, fmt::format("`{}` has no flag {}; {}", invocation_of(*parser), flag,
                                      is_key ? fmt::format("a recipe's keys are set without dashes, as in {}=VALUE",
                                                           flag.substr(flag.find_first_not_of('-')))
                                             : suggest_name(flag, long_flags(*parser))));
    }
  }
  fail_usage(*command, error.what());
}

/// Throws if the first argument is neither a command, a flag nor, where `takes_overrides`, an override.
void check_command(const CLI::App& app, const std::string& first, bool takes_overrides) {
  if (first.empty() || first.starts_with('-') || (takes_overrides && first.find('=') != std::string::npos)) return;
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (std::ranges::find(names, first) != names.end()) return;
  std::ranges::copy(long_flags(app), std::back_inserter(names));
  fail_usage(app, fmt::format("there is no command {}; {}", first, suggest_name(first, names)));
}

}  // namespace

int dispatch(const std::string& program, std::vector<std::string> arguments, const Registry& registry,
             const std::string& default_recipe, const std::function<const Group&()>& join_ranks) {
  CLI::App app("Trains neural networks from a recipe, which names the data, the model and the optimizer.", program);
  app.formatter_fn([](const CLI::App* parser, const std::string& /*name*/, CLI::AppFormatMode /*mode*/) {
    return help_page(*parser).format(stdout_columns());
  });
  app.set_help_flag("-h,--help", "Show this help.");
  app.set_version_flag(
      "--version", [] { return wrap(describe_build(), stdout_columns()); },
      "Show the versions of Stoker and its libraries.");
  app.require_subcommand(0, 1);
  app.footer(fmt::format(R"(
Train a first model:
stoker train {} --out runs/first
Measure how good it is:
stoker eval runs/first
See the other built-in recipes:
stoker list
See the arguments and flags of a command:
stoker train --help)",
                         default_recipe.empty() ? "quickstart" : default_recipe));
  const Declared<TrainCommand> train(app, {.arguments = arguments});
  const Declared<EvalCommand> eval(app);
  const Declared<PredictCommand> predict(app);
  const Declared<ChatCommand> chat(app);
  const Declared<ExportCommand> exporter(app);
  const Declared<SummaryCommand> summary(app);
  const Declared<PlanCommand> plan(app);
  const Declared<SweepCommand> sweep(app);
  const Declared<ReportCommand> report(app);
  const Declared<ListCommand> list(app);
  std::string shell;
  const CLI::App* completion_parser = declare_completion(app, shell);

  const FlagsByCommand flags = flags_by_command(app);
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == kCompleteCommand) {
    for (const std::string& word : complete(arguments.back(), flags, registry)) print_line(word);
    return 0;
  }
  check_command(app, first, /*takes_overrides=*/!default_recipe.empty());
  if (!default_recipe.empty() && !flags.contains(first) && first != "--version" && first != "--help" && first != "-h")
    arguments.insert(arguments.begin(), {"train", default_recipe});
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);  // This prints the help or the version.
  } catch (const CLI::ParseError& error) {
    fail_parse(app, error);
  }
  if (train) return train.command.run(registry, join_ranks());
  if (eval) return eval.command.run(registry, join_ranks());
  if (predict) return predict.command.run(registry);
  if (chat) return chat.command.run(registry);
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
  std::fputs(help_page(app).format(log::terminal_columns()).c_str(), stderr);
  return kBadInput;
}

}  // namespace stoker::cli
