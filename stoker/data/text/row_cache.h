#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/base/mapped_file.h"

namespace stoker {

/// Rows of integers that are computed from some files once, stored in the cache folder, and memory-mapped from then on.
/// This gives random access to any row, and lets a data set be larger than memory.
class RowCache {
 public:
  /// Appends one row.
  using Add = std::function<void(std::span<const int32_t>)>;
  /// Calls `Add` for every row, and returns any other information to store with the rows; see `facts`.
  using Fill = std::function<Json(const Add&)>;

  /// Opens the cached rows for `files`, with their current contents, and `settings`. If there are none, it first calls
  /// `fill` to compute them.
  RowCache(const std::vector<fs::path>& files, const std::string& settings, const Fill& fill);

  int64_t size() const { return std::ssize(ends_.as<int64_t>()); }
  std::span<const int32_t> operator[](int64_t row) const;
  /// Returns the value that `Fill` returned.
  const Json& facts() const { return about_.at("facts"); }
  /// Returns a checksum of the rows, which does not depend on where the files are.
  std::string fingerprint() const { return about_.at("checksum"); }

 private:
  fs::path folder_;
  Json about_;
  MappedFile values_;
  MappedFile ends_;
};

}  // namespace stoker
