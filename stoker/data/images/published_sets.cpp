#include "stoker/data/images/published_sets.h"

namespace stoker {

void PublishedSetOptions::describe(Fields& fields) {
  fields
      .add("root", root,
           "The folder that holds the files, directly or in a subfolder. Missing files are downloaded. By default, the "
           "cache folder")
      .may_change();
  fields.add("mirror", mirror, "The URL of a folder to download the files from, instead of the publisher's site")
      .may_change();
  splits.describe(fields);
  fields.add("transforms", transforms, "");
}

}  // namespace stoker
