#pragma once

#include <CLI/CLI.hpp>

#include "stoker/cli/commands.h"

/// These functions declare the arguments, flags and examples of each command. Each adds a subcommand to `app` and
/// returns its parser, which fills in the second argument.
namespace stoker::cli {

CLI::App* declare(CLI::App& app, TrainCommand& command);
CLI::App* declare(CLI::App& app, EvalCommand& command);
CLI::App* declare(CLI::App& app, ChatCommand& command);
CLI::App* declare(CLI::App& app, PredictCommand& command);
CLI::App* declare(CLI::App& app, ExportCommand& command);
CLI::App* declare(CLI::App& app, SummaryCommand& command);
CLI::App* declare(CLI::App& app, PlanCommand& command);
CLI::App* declare(CLI::App& app, SweepCommand& command);
CLI::App* declare(CLI::App& app, FindLrCommand& command);
CLI::App* declare(CLI::App& app, ReportCommand& command);
CLI::App* declare(CLI::App& app, ListCommand& command);
CLI::App* declare_completion(CLI::App& app, std::string& shell);

}  // namespace stoker::cli
