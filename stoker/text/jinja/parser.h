#pragma once

#include <string>
#include <string_view>

#include "stoker/text/jinja/syntax.h"

namespace stoker::jinja {

/// Parses a template. A syntax error or a tag that Stoker does not support causes an `InputError` that starts with
/// `place` and the line.
Program parse_template(std::string_view source, const std::string& place);

}  // namespace stoker::jinja
