#include "stoker/text/jinja/template.h"

#include "stoker/text/jinja/builtins.h"
#include "stoker/text/jinja/interpreter.h"
#include "stoker/text/jinja/parser.h"

namespace stoker::jinja {
namespace {

Value value_of_json(const Json& json) {
  if (json.is_string()) return Value::string(json.get<std::string>());
  if (json.is_boolean()) return Value::of(json.get<bool>());
  if (json.is_number_integer()) return Value::of(json.get<int64_t>());
  if (json.is_number()) return Value::of(json.get<double>());
  if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(value_of_json(item));
    return Value::list(std::move(items));
  }
  if (json.is_object()) {
    Entries entries;
    for (const auto& [key, item] : json.items()) entries.emplace_back(Value::string(key), value_of_json(item));
    return Value::dict(entries);
  }
  return Value::of(None{});
}

}  // namespace

Template::Template(std::string_view source, const Json& variables, std::string place)
    : place_(std::move(place)), program_(parse_template(source, place_)), globals_(program_.slots.size()) {
  for (const auto& [name, slot] : program_.slots) {
    if (variables.contains(name)) {
      globals_[slot] = value_of_json(variables.at(name));
    } else if (const Builtin* function = find_function(name)) {
      globals_[slot] = Value::of(Function{function});
    } else {
      globals_[slot] = Value::of(Undefined{name});
    }
  }
}

TracedText Template::render(std::initializer_list<std::pair<std::string_view, Value>> variables) const {
  std::vector<Value> globals = globals_;
  for (const auto& [name, value] : variables) {
    if (const auto found = program_.slots.find(name); found != program_.slots.end()) globals[found->second] = value;
  }
  return run_program(program_, std::move(globals), place_);
}

}  // namespace stoker::jinja
