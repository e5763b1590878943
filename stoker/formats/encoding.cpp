#include "stoker/formats/encoding.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

namespace stoker {
namespace {

using IcuConverter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

/// Returns null for an unknown name.
IcuConverter open_converter(const std::string& name) {
  UErrorCode status = U_ZERO_ERROR;
  IcuConverter converter(name.empty() ? nullptr : ucnv_open(name.c_str(), &status), ucnv_close);
  if (converter) ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  return converter;
}

std::string name_in_use(const Encoding& encoding, std::string_view start) {
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(start.data(), static_cast<int32_t>(start.size()), nullptr, &status);
  // ICU also detects the byte-order marks of rare encodings such as UTF-7, whose "+/v8" could start any text.
  const std::string_view name = marked == nullptr ? "" : marked;
  const bool is_usual = name == "UTF-8" || name.starts_with("UTF-16") || name.starts_with("UTF-32");
  return is_usual ? std::string(name) : encoding.name;
}

}  // namespace

void Codec<Encoding>::read(const Source& source, const Registry& /*registry*/, Encoding& target) {
  // "utf-8-sig" is Python's name for UTF-8 with a byte-order mark.
  target.name = source.value.text == "utf-8-sig" ? "utf-8" : source.value.text;
  if (!open_converter(target.name)) detail::fail_expected(source, expected());
}

TextDecoder::TextDecoder(const Encoding& encoding, std::string_view start)
    : name_(name_in_use(encoding, start)), converter_(open_converter(name_)) {
  if (!converter_) throw InputError("there is no encoding {}; give {}", name_, Codec<Encoding>::expected());
}

bool TextDecoder::decode(std::string_view bytes, std::string& text) {
  std::u16string wide(2 * bytes.size() + 16, 0);  // No encoding turns one byte into more than a surrogate pair.
  char16_t* end = wide.data();
  const char* next = bytes.data();  // NOLINT(bugprone-suspicious-stringview-data-usage): the end is passed too.
  UErrorCode status = U_ZERO_ERROR;
  ucnv_toUnicode(converter_.get(), &end, end + wide.size(), &next, next + bytes.size(), nullptr,
                 /*flush=*/static_cast<UBool>(bytes.empty()), &status);
  icu::UnicodeString(/*isTerminated=*/0, wide.data(), static_cast<int32_t>(end - wide.data())).toUTF8String(text);
  return U_SUCCESS(status) != 0;
}

}  // namespace stoker
