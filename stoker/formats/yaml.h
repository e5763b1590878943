#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "stoker/config/value.h"

namespace stoker {

/// These are the limits on a YAML text. Values are counted with aliases expanded.
inline constexpr int64_t kMaxYamlBytes = 1'000'000;
inline constexpr int64_t kMaxExpandedYamlBytes = 10'000'000;
inline constexpr int kMaxYamlDepth = 32;
inline constexpr int kMaxYamlValues = 100'000;

/// Parses one YAML document. Each value gets the origin "name:line", and its paths are relative to `folder`.
Value parse_yaml(const std::string& text, const std::string& name, const std::filesystem::path& folder = {});

Value read_yaml(const std::filesystem::path& path);

/// Parses `key.path=value` into a patch for `merge`.
Value parse_override(std::string_view assignment);

std::string to_yaml(const Value& value);

}  // namespace stoker
