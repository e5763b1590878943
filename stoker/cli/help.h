#pragma once

#include <string>
#include <vector>

namespace stoker::cli {

/// A `HelpPage` holds what `--help` says about the program or about one of its commands.
struct HelpPage {
  /// An `Entry` describes one command, argument or flag.
  struct Entry {
    std::string name;
    std::string description;
  };

  std::string program;  ///< This name replaces `stoker` in the examples.
  std::string usage;
  std::string description;
  std::vector<Entry> commands;
  std::vector<Entry> arguments;
  std::vector<Entry> options;
  std::string examples;  ///< Lines that start with "stoker " are commands, and the other lines explain them.

  /// Lays the page out in 80 columns, or in `terminal_columns` if that is less and not 0.
  std::string format(int terminal_columns) const;
};

/// Returns the end of the error message for an unknown command or flag. It is like `suggest`, and also recognizes a
/// shortened or lengthened name, such as `--check` for `--checkpoint` or `evaluate` for `eval`.
std::string suggest_name(const std::string& typed, const std::vector<std::string>& names);

}  // namespace stoker::cli
