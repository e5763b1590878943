#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// These functions read UTF-8, and the two ways in which BPE vocabularies spell raw bytes.
namespace stoker::bpe {

/// The character U+2581, which stands for a space in a vocabulary that came from SentencePiece.
inline constexpr std::string_view kSpaceMark = "\u2581";

/// Returns the character at the offset `at` and moves `at` past it. The result is negative for bytes that are not
/// UTF-8.
int32_t next_character(std::string_view text, size_t& at);

/// Returns the text with U+FFFD in place of each sequence of bytes that is not UTF-8.
std::string with_valid_utf8(std::string_view text);

/// Spells bytes as a byte-level vocabulary does, with a visible character for each. For example, a space is "Ġ".
std::string byte_level_spelling(std::string_view bytes);
/// Returns the bytes that a token of a byte-level vocabulary spells, or nothing if it has other characters.
std::optional<std::string> byte_level_bytes(std::string_view token);

/// Returns the token for one byte in a vocabulary with byte fallback, such as `<0x0A>`.
std::string fallback_spelling(uint8_t byte);
/// Returns the byte that a token such as `<0x0A>` stands for, or nothing for any other token.
std::optional<uint8_t> fallback_byte(std::string_view token);

}  // namespace stoker::bpe
