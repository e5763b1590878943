#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/base/mapped_file.h"

namespace stoker {

/// Rows of numbers that were made from some files once, and are mapped from the cache folder ever after. So any row
/// can be read at once, and a set may be larger than memory.
class RowCache {
 public:
  using Add = std::function<void(std::span<const int32_t>)>;
  /// Adds every row, and returns whatever else is to be remembered.
  using Fill = std::function<Json(const Add&)>;

  /// Calls `fill` unless the cache has the result for these files, with the contents that they have now, and these
  /// `settings`.
  RowCache(const std::vector<fs::path>& files, const std::string& settings, const Fill& fill);

  int64_t size() const { return std::ssize(ends_.as<int64_t>()); }
  std::span<const int32_t> operator[](int64_t row) const;
  const Json& facts() const { return about_.at("facts"); }
  /// Of the rows, wherever the files lie.
  std::string fingerprint() const { return about_.at("checksum"); }

 private:
  fs::path folder_;
  Json about_;
  MappedFile values_;
  MappedFile ends_;
};

}  // namespace stoker
