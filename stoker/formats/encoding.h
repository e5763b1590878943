#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "stoker/base/codec.h"

struct UConverter;

namespace stoker {

/// A character encoding, by any name that ICU knows, such as `windows-1252` or `shift_jis`.
struct Encoding {
  std::string name = "utf-8";
  /// The option that sets it, which errors give as a remedy. It is empty for files that must be Unicode.
  std::string option;

  /// The default of `data.encoding`.
  static Encoding of_data() { return {.option = "data.encoding"}; }
};

template <>
struct Codec<Encoding> {
  static std::string expected() { return "an encoding such as utf-8, windows-1252 or shift_jis"; }
  static void read(const Source& source, const Registry& registry, Encoding& target);
  static Value write(const Encoding& encoding, Selection /*selection*/) { return Value::scalar(encoding.name); }
};

/// Turns a file's bytes into UTF-8, a piece at a time. It never guesses an encoding and never replaces a character.
class TextDecoder {
 public:
  /// If `start`, the file's first bytes, has a byte-order mark, that decides instead of `encoding`.
  TextDecoder(const Encoding& encoding, std::string_view start);

  /// The name of the encoding in use.
  const std::string& name() const { return name_; }
  /// Appends the text of the next bytes to `text`; empty `bytes` mean the end of the file. At an invalid byte it
  /// returns false, having appended the text before that byte.
  bool decode(std::string_view bytes, std::string& text);

 private:
  std::string name_;
  std::unique_ptr<UConverter, void (*)(UConverter*)> converter_;
};

}  // namespace stoker
