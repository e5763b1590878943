#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace stoker {

/// Returns the text files that the build embeds in the library, keyed by their paths in the source tree.
const std::map<std::string, std::string_view>& embedded_files();

/// Returns the embedded files that are directly in `folder`, keyed by their names without the extension.
inline std::map<std::string, std::string_view> embedded_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string_view> files;
  for (const auto& [name, text] : embedded_files()) {
    if (const std::filesystem::path path = name; path.parent_path() == folder) files[path.stem()] = text;
  }
  return files;
}

}  // namespace stoker
