#pragma once

#include <string>
#include <string_view>

namespace stoker {

std::string to_base64(std::string_view bytes);
/// Decodes the output of `to_base64`. It throws an `InputError` if `text` is not base64.
std::string from_base64(std::string_view text);

}  // namespace stoker
