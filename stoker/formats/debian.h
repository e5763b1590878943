#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stoker {

/// Copies the named files of a Debian package into `folder`. apt fetches and verifies the package, but nothing is
/// installed, so this needs no root. Returns false if there is no apt, or if apt cannot get the package.
bool extract_from_debian(const std::string& package, const std::vector<std::string>& files,
                         const std::filesystem::path& folder);

}  // namespace stoker
