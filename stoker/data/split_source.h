#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/data/split_plan.h"
#include "stoker/formats/encoding.h"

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
  /// Returns the class of each sample, or another group of which a holdout should take its share. It may be empty.
  virtual Labels labels() const { return {}; }
  /// Returns the schema's entries that describe the samples which are trained on, such as `class_counts`.
  virtual Json summarize(const Subset& /*trained*/) const { return Json::object(); }
};

/// The parts of a data set. A member is empty if that split has no files.
struct SplitParts {
  std::shared_ptr<const SplitPart> train;
  std::shared_ptr<const SplitPart> eval;
  /// Reads the test part. It is called at most once, and only if that part is used, so an unlabelled test set does not
  /// prevent training.
  std::function<std::shared_ptr<const SplitPart>()> read_test;
};

/// The options of a data set whose splits are lists of files.
struct SplitFileOptions {
  using Kind = DataSource;
  using Reader = std::function<std::shared_ptr<const SplitPart>(const std::vector<fs::path>& files)>;

  std::vector<fs::path> train;
  std::vector<fs::path> eval;
  std::vector<fs::path> test;
  SplitOptions splits;

  void describe(Fields& fields);

  /// Calls `read` with the files of a split, and throws if they hold no samples. Returns null if the split has no
  /// files.
  std::shared_ptr<const SplitPart> read_split(Split split, const Reader& read) const;
  /// Reads the training split, without any files that belong to the other splits. Returns null if `context` skips
  /// training.
  std::shared_ptr<const SplitPart> read_training(const Reader& read, const DataSource::Context& context) const;
  /// Calls `read` for each split that has files, starting with `train`.
  SplitParts read_parts(const Reader& read, const DataSource::Context& context) const;
  /// Returns the first file that will be read.
  fs::path first_file(const DataSource::Context& context) const;
};

/// Declares the option `data.encoding`.
void describe_encoding(Fields& fields, Encoding& encoding);

/// Returns a data source that splits `parts` according to a `SplitPlan`. The plan's entries are added to `schema`, and
/// the schema's `vocabulary` is included in the fingerprint.
std::unique_ptr<DataSource> make_split_source(Json schema, SplitParts parts, const SplitOptions& options,
                                              const DataSource::Context& context);

}  // namespace stoker
