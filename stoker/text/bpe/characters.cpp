#include "stoker/text/bpe/characters.h"

#include <fmt/format.h>
#include <unicode/utf8.h>

#include <array>
#include <charconv>

namespace stoker::bpe {
namespace {

/// GPT-2's alphabet. A visible Latin-1 character stands for itself, and the other 68 bytes count up from U+0100.
struct ByteAlphabet {
  constexpr ByteAlphabet() {
    bytes.fill(-1);
    for (size_t byte = 0, spare = 0x100; byte < characters.size(); ++byte) {
      const bool is_visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      characters[byte] = is_visible ? byte : spare++;
      bytes[characters[byte]] = static_cast<int>(byte);
    }
  }

  std::array<size_t, 256> characters{};
  std::array<int, 256 + 68> bytes{};
};

constexpr ByteAlphabet kByteAlphabet;

}  // namespace

int32_t next_character(std::string_view text, size_t& at) {
  UChar32 character = 0;
  U8_NEXT(reinterpret_cast<const uint8_t*>(text.data()), at, text.size(), character);  // NOLINT: ICU's macro.
  return character;
}

std::string with_valid_utf8(std::string_view text) {
  std::string valid;
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    const bool is_valid = next_character(text, end) >= 0;
    valid += is_valid ? text.substr(begin, end - begin) : "\ufffd";
  }
  return valid;
}

std::string byte_level_spelling(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) {
    const size_t character = kByteAlphabet.characters[static_cast<uint8_t>(byte)];
    if (character < 0x80) {
      token += byte;
    } else {
      token += {static_cast<char>(0xc0 | character >> 6), static_cast<char>(0x80 | (character & 0x3f))};
    }
  }
  return token;
}

std::optional<std::string> byte_level_bytes(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const auto character = static_cast<size_t>(next_character(token, at));
    if (character >= kByteAlphabet.bytes.size() || kByteAlphabet.bytes[character] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteAlphabet.bytes[character]);
  }
  return bytes;
}

std::string fallback_spelling(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<uint8_t> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x")) return std::nullopt;
  uint8_t byte = 0;
  std::from_chars(&token[3], &token[5], byte, 16);
  return token == fallback_spelling(byte) ? std::optional(byte) : std::nullopt;
}

}  // namespace stoker::bpe
