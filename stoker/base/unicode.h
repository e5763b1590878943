#pragma once

#include <string>
#include <string_view>

/// These functions compare and display UTF-8 text.
namespace stoker {

bool is_utf8(std::string_view text);

/// Returns the text in Unicode's normalisation form C, in which "é" is one character however it was typed.
std::string to_nfc(std::string_view text);

/// Returns the text with each no-break space, as word processors and web pages insert, replaced by a plain space.
std::string with_plain_spaces(std::string text);

/// Returns the text without differences that a reader cannot see. The result is in NFC, has no zero-width or control
/// characters and no white space at its ends, and has one plain space for each run of white space.
std::string visible_form(std::string_view text);

/// Returns `visible_form(text)` with case and width folded: "Pos", "POS" and "ｐｏｓ" all give "pos".
std::string fold_case(std::string_view text);

/// Returns the text in a form that is safe to print on a terminal. Control characters other than line feeds and tabs,
/// and bytes that are not UTF-8, are written as escapes such as `\x1b`.
std::string printable(std::string_view text);

}  // namespace stoker
