#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace stoker {

/// The maximum size of one data file, both compressed and decompressed.
inline constexpr int64_t kMaxDataFileBytes = 4'000'000'000;

/// Returns the contents of a file. A gzip file, recognised by content and not by name, is decompressed and verified.
std::string read_decompressed(const std::filesystem::path& path);

/// Returns the files in a tar, zip or ar archive that `wanted` accepts, keyed by their names without folders. Their
/// total size is limited to `kMaxDataFileBytes`. `name` identifies the archive in error messages.
std::map<std::string, std::string> read_archive(std::string_view bytes, const std::string& name,
                                                const std::function<bool(const std::string&)>& wanted);

}  // namespace stoker
