#include "stoker/models/decoding.h"

#include "stoker/base/scoped.h"

namespace stoker {

at::Tensor tour(const std::vector<Stop>& stops) {
  if (const auto& lead = Scoped<Guide>::current().lead) return lead(stops);
  at::Tensor value;
  for (const Stop& stop : stops) value = stop.change(value);
  return value;
}

}  // namespace stoker
