#include "stoker/cli/completion.h"

#include <algorithm>
#include <set>

#include "stoker/base/text.h"
#include "stoker/experiments/sweep.h"
#include "stoker/recipe/recipe_files.h"

namespace stoker::cli {
namespace {

using Words = std::vector<std::string>;

// Bash splits words at `=`, so its script keeps only the part of each completion that follows the `=`.
constexpr auto kBash = R"sh(_stoker_complete() {{
  local line=${{COMP_LINE:0:COMP_POINT}}
  mapfile -t COMPREPLY < <("${{1/#\~/$HOME}}" {1} "$line" 2>/dev/null)
  [[ ${{line##* }} == *=* ]] && COMPREPLY=("${{COMPREPLY[@]#*=}}")
  [[ ${{COMPREPLY[0]-}} == *= ]] && compopt -o nospace 2>/dev/null
  return 0
}}
complete -o default -F _stoker_complete {0}
)sh";

constexpr auto kZsh = R"sh(_stoker_complete() {{
  local -a found=(${{(f)"$(${{~words[1]}} {1} "${{words[1,CURRENT]}}" 2>/dev/null)"}})
  compadd -Q -S '' -- ${{(M)found:#*=}}
  compadd -Q -- ${{found:#*=}}
  compset -P '*='
  _files
}}
compdef _stoker_complete {0}
)sh";

constexpr auto kFish = "complete -c {0} -a '({0} {1} (commandline -cp) 2>/dev/null)'\n";

template <class Map>
Words keys_of(const Map& map) {
  Words keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

/// Returns `key=` for every key of a recipe or, once `typed` has a `=`, `kind=name` for every component.
Words override_completions(const std::string& typed, const Registry& registry) {
  std::set<std::string> found;
  const auto add = [&](const std::string& section, const std::vector<OptionHelp>& options) {
    for (const OptionHelp& option : options) found.insert(join_keys(section, option.key) + "=");
  };
  const bool has_key = typed.find('=') != std::string::npos;
  if (!has_key) add("", help_for<Recipe>());
  for (const std::string kind : {"task", "data", "model", "optimizer", "schedule"}) {
    for (const std::string& name : registry.names(kind)) {
      if (has_key) {
        found.insert(fmt::format("{}={}", kind, name));
      } else {
        add(kind, registry.find(kind, name)->help());
      }
    }
  }
  return {found.begin(), found.end()};
}

Words names_to_list(const std::string& kind, const Registry& registry) {
  if (kind == "recipe") return keys_of(builtin_recipes());
  return kind == "sweep" ? keys_of(builtin_sweeps()) : registry.names(kind);
}

/// Returns the candidates for the last of `words`, which is being typed. The first word is the subcommand.
Words argument_completions(const Words& words, const Registry& registry) {
  const std::string& command = words.front();
  const std::string& previous = words[words.size() - 2];
  const bool is_first = words.size() == 2;
  const bool takes_recipe = command == "train" || command == "summary" || command == "plan" || command == "find-lr";
  if (previous == "--split") return names_of(Split{});
  if (previous == "--checkpoint") return {"last"};
  if (previous == "--out" || previous == "--from" || previous == "--data") return {};
  if (command == "completion") return {"bash", "fish", "zsh"};
  if (command == "list" && !is_first) return names_to_list(words[1], registry);
  if (command == "list") {
    Words kinds = registry.kinds();
    kinds.insert(kinds.end(), {"recipe", "sweep", "key"});
    return kinds;
  }
  if (is_first)
    return takes_recipe || command == "sweep" ? names_to_list(takes_recipe ? "recipe" : command, registry) : Words();
  return takes_recipe || command == "sweep" || command == "eval" ? override_completions(words.back(), registry)
                                                                 : Words();
}

}  // namespace

std::string completion_script(const std::string& shell, const std::string& program) {
  const std::map<std::string, const char*> scripts{{"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};
  if (!scripts.contains(shell))
    throw InputError("there is no completion for {}; {}", shell, suggest(shell, keys_of(scripts)));
  return fmt::format(fmt::runtime(scripts.at(shell)), shell_quote(program), kCompleteCommand);
}

Words complete(const std::string& line, const std::map<std::string, Words>& flags, const Registry& registry) {
  Words words = split(line, ' ');
  const std::string typed = words.back();
  words.pop_back();
  std::erase(words, "");
  if (words.empty()) return {};
  words.erase(words.begin());
  words.push_back(typed);

  Words found;
  if (words.size() == 1) {
    found = typed.starts_with('-') ? Words{"--help", "--version"} : keys_of(flags);
  } else if (flags.contains(words.front())) {
    found = typed.starts_with('-') ? flags.at(words.front()) : argument_completions(words, registry);
  }
  std::erase_if(found, [&](const std::string& word) { return !word.starts_with(typed); });
  return found;
}

}  // namespace stoker::cli
