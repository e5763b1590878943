#include "stoker/config/source.h"

#include "stoker/base/text.h"

namespace stoker {

Source Source::at(std::string_view relative_key) const {
  if (relative_key.empty()) return *this;
  Source child{{}, join_keys(key, relative_key)};
  const Value* node = &value;
  for (const std::string& part : split(relative_key, '.')) {
    const Value* next = node->find(part);
    if (next == nullptr) {
      child.value.origin = node->origin;
      return child;
    }
    node = next;
  }
  child.value = *node;
  return child;
}

void Source::fail(std::string_view problem) const {
  const std::string& place = value.origin.place;
  throw InputError("{}{}{} {}", place, place.empty() ? "" : ": ", key.empty() ? "the recipe" : key, problem);
}

}  // namespace stoker
