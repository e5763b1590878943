#include "stoker/config/codec.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "stoker/base/files.h"
#include "stoker/base/text.h"

namespace stoker::detail {

void fail_expected(const Source& source, std::string_view expected) {
  source.fail(fmt::format("must be {}; got {}", expected, source.value.str()));
}

void read_scalar(const Source& source, bool& target) {
  const std::string word = lowercase(source.value.text);
  target = word == "true" || word == "yes" || word == "on";
  if (!target && word != "false" && word != "no" && word != "off") fail_expected(source, Codec<bool>::expected());
}

void read_scalar(const Source& source, int64_t& target) {
  constexpr double kFirstInexact = 9007199254740992.0;  // 2^53
  const std::optional<double> number = parse_number(source.value.text);
  if (!number || *number != std::trunc(*number)) fail_expected(source, Codec<int64_t>::expected());
  if (std::abs(*number) >= kFirstInexact) fail_expected(source, "smaller than 2^53");
  target = static_cast<int64_t>(*number);
}

void read_scalar(const Source& source, double& target) {
  const std::optional<double> number = parse_number(source.value.text);
  if (!number) fail_expected(source, "a number such as 0.5 or 1e-3");
  target = *number;
}

void read_scalar(const Source& source, std::string& target) {
  if (!source.value.is_scalar()) fail_expected(source, Codec<std::string>::expected());
  target = source.value.text;
}

void read_scalar(const Source& source, std::filesystem::path& target) {
  if (source.value.text.empty()) fail_expected(source, Codec<std::filesystem::path>::expected());
  target = resolve_path(source.value.text, source.value.origin.folder);
}

Value write_scalar(bool value) { return Value::scalar(value ? "true" : "false"); }

Value write_scalar(int64_t value) { return Value::scalar(std::to_string(value)); }

Value write_scalar(double value) {
  // YAML 1.1 readers such as PyYAML parse 1e-08 as a string, but 1.0e-08 as a number.
  std::string text = fmt::format("{}", value);
  const size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) text.insert(exponent, ".0");
  return Value::scalar(std::move(text));
}

Value write_scalar(const std::string& value) { return Value::scalar(value); }

Value write_scalar(const std::filesystem::path& value) { return Value::scalar(value.string()); }

size_t read_name(const Source& source, const std::vector<std::string>& names) {
  const auto name = std::ranges::find(names, source.value.text);
  if (name == names.end()) {
    source.fail(fmt::format("cannot be {}; {}", source.value.str(), suggest(source.value.text, names)));
  }
  return static_cast<size_t>(name - names.begin());
}

Source as_list(const Source& source, Value defaults) {
  const Value& value = source.value;
  if (value.is_list()) return source;
  const bool numbered = value.is_map() && !value.items.empty() &&
                        std::isdigit(static_cast<unsigned char>(value.items.front().key[0])) != 0;
  Source list{numbered ? std::move(defaults) : Value::list({value}), source.key};
  list.value.key = source.key;
  list.value.origin = value.origin;
  if (numbered) merge(list.value, value);
  return list;
}

}  // namespace stoker::detail
