#include "stoker/base/json.h"

#include "stoker/base/error.h"

namespace stoker {

std::string dump(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void check_format_version(const Json& document, int64_t newest, const std::filesystem::path& path) {
  const Json version = document.value("format_version", Json());
  if (version.is_number() && version > newest) {
    throw InputError("{} has format version {}, and this Stoker reads up to {}; use a newer one", path.string(),
                     version.dump(), newest);
  }
}

}  // namespace stoker
