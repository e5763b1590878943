#include "stoker/data/images/published_sets.h"

namespace stoker {

void PublishedSetOptions::describe(Fields& fields) {
  fields.add("root", root, "A folder at or above the files, which are downloaded if absent; by default the cache")
      .may_change();
  fields.add("mirror", mirror, "The address of a folder to download from instead of the publisher's").may_change();
  splits.describe(fields);
  fields.add("transforms", transforms, "");
}

}  // namespace stoker
