#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "stoker/config/codec.h"

struct UConverter;

namespace stoker {

/// A character encoding, by any name that ICU knows, such as `windows-1252` or `shift_jis`.
struct Encoding {
  std::string name = "utf-8";
  /// The key of the option that sets this encoding, which error messages suggest as a remedy. It is empty for files
  /// that must be Unicode.
  std::string option;

  /// Returns the default value of `data.encoding`.
  static Encoding of_data() { return {.option = "data.encoding"}; }
};

template <>
struct Codec<Encoding> {
  static std::string expected() { return "an encoding such as utf-8, windows-1252 or shift_jis"; }
  static void read(const Source& source, const Registry& registry, Encoding& target);
  static Value write(const Encoding& encoding, Selection /*selection*/) { return Value::scalar(encoding.name); }
};

/// Converts a file's bytes to UTF-8, one chunk at a time. It never guesses an encoding or replaces a character.
class TextDecoder {
 public:
  /// `start` holds the file's first bytes. A byte-order mark there overrides `encoding`.
  TextDecoder(const Encoding& encoding, std::string_view start);

  /// Returns the name of the encoding in use.
  const std::string& name() const { return name_; }
  /// Decodes the next chunk and appends it to `text`. Empty `bytes` mean the end of the file. At an invalid byte it
  /// returns false, after appending the text before that byte.
  bool decode(std::string_view bytes, std::string& text);

 private:
  std::string name_;
  std::unique_ptr<UConverter, void (*)(UConverter*)> converter_;
};

}  // namespace stoker
