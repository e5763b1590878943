#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/options.h"
#include "stoker/data/dataset.h"

/// From labels as people write them to a classifier's classes.
namespace stoker {

/// A classifier's classes, in the order of its outputs.
class ClassList {
 public:
  explicit ClassList(std::vector<std::string> names);

  const std::vector<std::string>& names() const { return names_; }
  /// Returns the class that a label names. It tries the exact spelling, then ignores differences that cannot be seen
  /// (and `1.0` for `1`), and then ignores case, a full stop at the end and leading zeros, if only one class fits.
  std::optional<int64_t> find(std::string_view label) const;

 private:
  std::vector<std::string> names_;
  std::array<std::map<std::string, int64_t>, 3> by_spelling_;  // For those three tries. -1 where several classes fit.
};

/// How often one spelling of a label occurs in the training data.
struct LabelCount {
  int64_t samples = 0;
  std::string first_place;      ///< "FILE:LINE", or a folder.
  bool may_be_heading = false;  ///< It is in the first row of a table whose columns are given by number.
};

using LabelCounts = std::map<std::string, LabelCount>;

/// Declares `data.classes`.
void describe_classes(Fields& fields, std::vector<std::string>& classes);

/// Returns the classes that the user gave or the checkpoint has, if either does.
std::optional<ClassList> known_classes(const std::vector<std::string>& given, const DataSource::Context& context);

/// Finds the classes in a table's label column: numbers by value, and then other names by their bytes. It refuses
/// labels that may not be meant as classes, such as scores, or `Pos` next to `pos`, with `data.classes` as the remedy.
ClassList classes_of_column(const LabelCounts& labels, const std::string& column);

/// Finds the classes in the names of folders, sorted by their bytes as in torchvision.
ClassList classes_of_folders(const LabelCounts& labels);

}  // namespace stoker
