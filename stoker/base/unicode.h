#pragma once

#include <string>
#include <string_view>

/// Comparing and showing UTF-8 text.
namespace stoker {

bool is_utf8(std::string_view text);

/// Unicode's normalisation form C, in which "é" is one character however it was typed.
std::string to_nfc(std::string_view text);

/// The text with a plain space for each no-break space, which word processors and web pages leave behind.
std::string with_plain_spaces(std::string text);

/// The text without differences that a reader cannot see. The result is in NFC, has no zero-width or control
/// characters and no white space at its ends, and has one plain space for each run of white space.
std::string visible_form(std::string_view text);

/// `visible_form`, also without differences of case and width: "Pos", "POS" and "ｐｏｓ" all give "pos".
std::string fold_case(std::string_view text);

/// The text made safe for a terminal. Control characters other than line feeds and tabs, and bytes that are not UTF-8,
/// are written as escapes such as `\x1b`.
std::string printable(std::string_view text);

}  // namespace stoker
