#include "stoker/tasks/objective.h"

namespace stoker {

void expect_target(const Json& schema, Target wanted, std::string_view remedy) {
  if (target_of(schema) != wanted)
    throw OptionError("", "needs other labels than this data has; set data.type to {}", remedy);
}

PresentLabels::PresentLabels(const Batch& batch)
    : values(batch.on_host("labels").to(at::kDouble).nan_to_num()),
      present(batch.on_host("labels").slice(1, 0, 1).isnan().logical_not().to(at::kDouble)) {}

}  // namespace stoker
