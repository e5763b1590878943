#include "stoker/formats/checksum.h"

#include <crc32c/crc32c.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "stoker/base/error.h"
#include "stoker/base/files.h"

namespace stoker {

Crc32c& Crc32c::add(std::string_view bytes) {
  value_ = crc32c::Extend(value_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  return *this;
}

std::string Crc32c::hex() const { return fmt::format("{:08x}", value_); }

Crc32c crc32c_of(const File& file) {
  Crc32c crc;
  file.stream([&](std::string_view piece) { crc.add(piece); });
  return crc;
}

std::string sha256_of(const fs::path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit(context.get(), EVP_sha256()) != 1) throw Error("OpenSSL offers no SHA-256");
  File::open(path).stream([&](std::string_view piece) { EVP_DigestUpdate(context.get(), piece.data(), piece.size()); });
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string sha256_of_text(std::string_view bytes) {
  std::array<unsigned char, 32> digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1)
    throw Error("OpenSSL offers no SHA-256");
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace stoker
