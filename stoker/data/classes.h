#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/config/options.h"
#include "stoker/data/dataset.h"

/// Maps the labels in users' files to a classifier's classes.
namespace stoker {

/// A classifier's classes, in the order of its outputs.
class ClassList {
 public:
  explicit ClassList(std::vector<std::string> names);

  const std::vector<std::string>& names() const { return names_; }
  /// Returns the index of the class that `label` names. It first tries the exact spelling. It then ignores invisible
  /// differences (and accepts `1.0` for `1`). Last, it also ignores case, a trailing full stop and leading zeros. An
  /// inexact match counts only if a single class fits.
  std::optional<int64_t> find(std::string_view label) const;

 private:
  std::vector<std::string> names_;
  // One map for each of the three attempts of `find`. The value is -1 where several classes fit.
  std::array<std::map<std::string, int64_t>, 3> by_spelling_;
};

/// How often one spelling of a label occurs in the training data.
struct LabelCount {
  int64_t samples = 0;
  std::string first_place;  ///< Where it first occurs: "FILE:LINE", or a folder.
  /// Whether the label is in the first row of a table whose columns are given by number.
  bool may_be_heading = false;
};

using LabelCounts = std::map<std::string, LabelCount>;

/// Returns the value of a cell that says yes or no, such as `1`, `0.0` or `TRUE`, and nothing for any other cell.
std::optional<bool> flag_in(std::string_view cell);

/// Declares the option `data.classes`.
void describe_classes(Fields& fields, std::vector<std::string>& classes);

/// Returns the classes that the user listed in `given`, or else those saved in the checkpoint, or else nothing.
std::optional<ClassList> known_classes(const std::vector<std::string>& given, const DataSource::Context& context);

/// Returns the classes in a table's label column: first the numbers, sorted by value, and then the other names, sorted
/// by their bytes. It throws on labels that may not be meant as classes, such as scores, or `Pos` next to `pos`. The
/// error suggests `data.classes` as the remedy.
ClassList classes_of_column(const LabelCounts& labels, const std::string& column);

/// Returns the classes that folder names define, sorted by their bytes as in torchvision.
ClassList classes_of_folders(const LabelCounts& labels);

}  // namespace stoker
