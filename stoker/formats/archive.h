#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace stoker {

/// The most that one data file may hold, packed or unpacked.
inline constexpr int64_t kMaxDataFileBytes = 4'000'000'000;

/// The contents of a file, unpacked and verified if it is gzip. The name plays no part.
std::string read_unpacked(const std::filesystem::path& path);

/// The files in a tar, zip or ar archive that `wanted` accepts, by their names without folders. Together they may
/// hold as much as one data file.
/// `name` stands for the archive in errors.
std::map<std::string, std::string> read_archive(std::string_view bytes, const std::string& name,
                                                const std::function<bool(const std::string&)>& wanted);

}  // namespace stoker
