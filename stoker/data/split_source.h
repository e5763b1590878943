#pragma once

#include <array>
#include <memory>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/data/dataset.h"
#include "stoker/data/splits.h"

/// For sets whose splits are files that the user names.
namespace stoker {

/// Files, all that is not hidden below folders, and what patterns match, each in the order of their names.
/// `key` is the option that an error blames.
std::vector<fs::path> find_files(const std::vector<fs::path>& places, const std::string& key);

/// The samples in the files of one split.
class SplitPart : public Dataset {
 public:
  /// See `DataSource::fingerprint`.
  virtual std::string fingerprint() const = 0;
};

/// By `Split`; null where there are no files.
using SplitParts = std::array<std::shared_ptr<const SplitPart>, 3>;

/// Applies `options`. Without an `eval` part or a holdout, evaluations use `test`. The schema joins the fingerprint.
std::unique_ptr<DataSource> make_split_source(Json schema, const SplitParts& parts, const SplitOptions& options);

}  // namespace stoker
