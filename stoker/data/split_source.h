#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/data/split_plan.h"

/// For sets whose splits are files that the user names.
namespace stoker {

/// Returns the files that are named, those below the folders and those that the patterns match, each in the order of
/// their names. Folders and patterns pass over hidden files and Stoker's own runs. `key` is the option that an error
/// blames.
std::vector<fs::path> find_files(const std::vector<fs::path>& places, const std::string& key);

/// Returns the training files without those that are evaluated on, as when `data.train` is the folder that holds all
/// three splits. If that would leave none, the user means to score the training data, and all stay. It also refuses a
/// run that would select by a test file.
std::vector<fs::path> without_other_splits(std::vector<fs::path> train, const std::vector<fs::path>& eval,
                                           const std::vector<fs::path>& test, const DataSource::Context& context);

/// The samples in the files of one split.
class SplitPart : public Dataset {
 public:
  /// See `DataSource::fingerprint`.
  virtual std::string fingerprint() const = 0;
  virtual Labels labels() const { return {}; }
};

/// Each is empty where there are no files.
struct SplitParts {
  std::shared_ptr<const SplitPart> train;
  std::shared_ptr<const SplitPart> eval;
  /// Called at most once, and only if the test part is used, so that one without labels blocks nothing.
  std::function<std::shared_ptr<const SplitPart>()> read_test;
};

/// Divides the parts by a `SplitPlan`, whose entries join the schema. Its `vocabulary` joins the fingerprint.
std::unique_ptr<DataSource> make_split_source(Json schema, SplitParts parts, const SplitOptions& options,
                                              const DataSource::Context& context);

}  // namespace stoker
