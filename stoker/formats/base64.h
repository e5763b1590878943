#pragma once

#include <string>
#include <string_view>

namespace stoker {

std::string to_base64(std::string_view bytes);
/// Throws an `InputError` unless `text` is what `to_base64` gives.
std::string from_base64(std::string_view text);

}  // namespace stoker
