// The heavy headers of the layers that do not use LibTorch, compiled once. Sources still include what they use.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stoker::detail {

/// Never called. It has the precompiled header instantiate the templates that nearly every unit uses, which would
/// otherwise take about five seconds in each of them.
inline std::string instantiate_common_templates(const std::string& text, const std::vector<std::string>& texts,
                                                const std::vector<int64_t>& numbers, const std::vector<double>& reals) {
  using Json = nlohmann::ordered_json;
  Json json = Json::parse(text, nullptr, false);
  json.update({{"a", text},
               {"b", texts},
               {"c", numbers},
               {"d", reals},
               {"e", numbers[0]},
               {"f", reals[0]},
               {"g", true},
               {"h", 1}});
  json[text].push_back(Json::array({json.value("a", Json()), json.value("b", ""), json.value("c", false), nullptr}));
  json["a"] =
      json.at("a").get<std::string>() + fmt::format("{}{}{}", json[0].get<int64_t>(), json[1].get<double>(), texts);
  json["b"] = json.at("b").get<std::vector<std::string>>();
  json["c"] = json.at("c").get<std::vector<int64_t>>();
  json["d"] = json.at("d").get<std::vector<double>>();
  for (const auto& [key, value] : json.items())
    json[key] = value == text || value == 1 || value != "a" || value.contains(key);
  json.erase("a");
  const std::vector<Json> all{json, Json::object()};
  const std::map<std::string, Json> by_name{{text, std::ranges::min(all)}};
  return by_name.at(text).dump() + fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace stoker::detail
