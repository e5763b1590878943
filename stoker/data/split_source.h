#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/data/split_plan.h"

/// Helpers for data sets whose splits are files that the user names.
namespace stoker {

/// Expands files, folders (recursively) and glob patterns into a list of files. The files of each folder or pattern are
/// sorted by name, and exclude hidden files and Stoker's own run folders. `key` is the option that errors name.
std::vector<fs::path> find_files(const std::vector<fs::path>& places, const std::string& key);

/// Returns the training files without those that are evaluated on, for example when `data.train` is a folder that holds
/// all three splits. If no file would remain, the user means to score the training data, and all are kept. It also
/// throws if the run would use a test file to select something, such as the best checkpoint.
std::vector<fs::path> without_other_splits(std::vector<fs::path> train, const std::vector<fs::path>& eval,
                                           const std::vector<fs::path>& test, const DataSource::Context& context);

/// The samples in the files of one split.
class SplitPart : public Dataset {
 public:
  /// Returns a checksum of the samples. See `DataSource::fingerprint`.
  virtual std::string fingerprint() const = 0;
  /// Returns the class of each sample. The result is empty if the samples have no classes.
  virtual Labels labels() const { return {}; }
};

/// The parts of a data set. A member is empty if that split has no files.
struct SplitParts {
  std::shared_ptr<const SplitPart> train;
  std::shared_ptr<const SplitPart> eval;
  /// Reads the test part. It is called at most once, and only if that part is used, so an unlabelled test set does not
  /// prevent training.
  std::function<std::shared_ptr<const SplitPart>()> read_test;
};

/// Returns a data source that splits `parts` according to a `SplitPlan`. The plan's entries are added to `schema`, and
/// the schema's `vocabulary` is included in the fingerprint.
std::unique_ptr<DataSource> make_split_source(Json schema, SplitParts parts, const SplitOptions& options,
                                              const DataSource::Context& context);

}  // namespace stoker
