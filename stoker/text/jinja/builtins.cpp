#include "stoker/text/jinja/builtins.h"

namespace stoker::jinja {

Value Builtin::call(const Value& self, std::span<const Value> arguments, std::span<const std::string> keywords,
                    Budget& budget) const {
  Call bound{self, {}, budget};
  const size_t positional = arguments.size() - keywords.size();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t index =
        i < positional ? i : std::ranges::find(parameters, keywords[i - positional]) - parameters.begin();
    if (index >= kMaxParameters || parameters.at(index).empty()) {
      throw InputError("Stoker does not support the argument {} of `{}`",
                       i < positional ? std::to_string(i + 1) : "`" + keywords[i - positional] + "`", name);
    }
    bound.arguments.at(index) = arguments[i];
    budget.spend(arguments[i].extent().bytes);
  }
  // Templates often ask for the length of `messages` once for each message, and that does not read the list.
  budget.spend(name == "length" && self.is<List>() ? 0 : self.extent().bytes);
  Value result = run(bound);
  budget.spend(result.extent().bytes);
  return result;
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

const Builtin& require_builtin(const Builtin* builtin, std::string_view kind, std::string_view name) {
  if (builtin == nullptr) throw InputError("Stoker does not support the {} `{}`", kind, name);
  return *builtin;
}

}  // namespace stoker::jinja
