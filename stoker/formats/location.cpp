#include "stoker/formats/location.h"

#include <regex>

#include "stoker/base/text.h"
#include "stoker/formats/hub.h"
#include "stoker/formats/text_file.h"

namespace stoker {

std::optional<fs::path> Location::first_file(const std::vector<std::string>& names) const {
  if (is_on_hub()) {
    const std::vector<std::string> parts = split(text.substr(5), '@');
    return hub_file(parts.front(), parts.size() > 1 ? parts.back() : "main", names);
  }
  for (const std::string& name : names) {
    if (fs::path path = fs::path(text) / name; fs::is_regular_file(path)) return path;
  }
  return std::nullopt;
}

void Codec<Location>::read(const Source& source, const Registry& registry, Location& target) {
  target.text = source.value.text;
  if (!target.is_on_hub()) {
    fs::path path;
    Codec<fs::path>::read(source, registry, path);
    target.text = path;
  } else if (target.text.size() > 300 ||
             !std::regex_match(target.text, std::regex(R"(hf://(\w[\w.-]*/)?\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?)"))) {
    detail::fail_expected(source, "hf://ORG/NAME, or hf://ORG/NAME@REVISION");
  }
}

Json read_json_object(const fs::path& path) {
  const std::string text = read_text(path);
  if (is_nested_too_deeply(text))
    throw InputError("{} is nested more than {} levels deep; check that it is the right file", path.string(),
                     kMaxJsonDepth);
  try {
    Json object = Json::parse(text);
    if (!object.is_object()) throw InputError("{} must hold one JSON object, in braces", path.string());
    return object;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError("{} is not valid JSON: {}", path.string(), reason.substr(reason.find(' ') + 1));
  }
}

}  // namespace stoker
