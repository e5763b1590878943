#include "stoker/models/class_rows.h"

#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/classes.h"

namespace stoker {

std::optional<std::vector<int64_t>> match_classes(const std::string& head, const std::vector<std::string>& ours,
                                                  const std::vector<std::string>& theirs) {
  if (ours == theirs) return std::nullopt;
  const ClassList known(theirs);
  std::vector<int64_t> rows;
  std::vector<std::string> unknown;
  bool are_row_numbers = ours.size() == theirs.size();
  for (const std::string& name : ours) {
    are_row_numbers &= name == std::to_string(rows.size());
    rows.push_back(known.find(name).value_or(-1));
    if (rows.back() < 0) unknown.push_back(name);
  }
  if (unknown.size() < ours.size()) {
    log::info("{}: the rows of {} of the {} classes are taken by name{}", head, ours.size() - unknown.size(),
              ours.size(), unknown.empty() ? "" : ", and these start with new weights: " + list_some(unknown));
  } else if (are_row_numbers) {
    log::info("{}: the classes from 0 on are taken for {}", head, list_some(theirs));
    return std::nullopt;
  } else {
    log::info("{}: replaced a head that was trained for other classes ({})", head, list_some(theirs, 4));
  }
  return rows;
}

}  // namespace stoker
