#include "stoker/formats/base64.h"

#include <openssl/evp.h>

#include "stoker/base/error.h"

namespace stoker {

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (size < 0) throw InputError("some saved bytes are not base64; restore the file from a copy");
  bytes.resize(static_cast<size_t>(size - (text.ends_with("==") ? 2 : static_cast<int>(text.ends_with('=')))));
  return bytes;
}

}  // namespace stoker
