#include "stoker/cli/dispatch.h"

#include <CLI/CLI.hpp>
#include <cstdio>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/terminal.h"
#include "stoker/base/text.h"
#include "stoker/base/wrap.h"
#include "stoker/cli/arguments.h"
#include "stoker/cli/completion.h"
#include "stoker/cli/help.h"
#include "stoker/cli/output.h"

namespace stoker::cli {
namespace {

using FlagsByCommand = std::map<std::string, std::vector<std::string>>;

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
  const Declared<FindLrCommand> find_lr(app);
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
  if (find_lr) return find_lr.command.run(registry);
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
