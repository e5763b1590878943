#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "stoker/config/source.h"
#include "stoker/config/value.h"

namespace stoker {

class Registry;

/// Selects which options `Codec::write` includes.
enum class Selection : uint8_t {
  kAll,
  kDefining,  ///< The options that decide what is computed, and so may not change when a run is resumed.
  kIdentity,  ///< The defining options that differ from their defaults. Adding a new option does not change them.
};

/// A `Codec` reads a type from a recipe and writes it back. Each specialisation has these functions:
///
///     static std::string expected();                          // "a number"
///     static void read(const Source&, const Registry&, T&);   // T holds the default on entry
///     static Value write(const T&, Selection);
template <class T>
struct Codec;

namespace detail {

[[noreturn]] void fail_expected(const Source& source, std::string_view expected);
void read_scalar(const Source& source, bool& target);
void read_scalar(const Source& source, int64_t& target);
void read_scalar(const Source& source, double& target);
void read_scalar(const Source& source, std::string& target);
void read_scalar(const Source& source, std::filesystem::path& target);
Value write_scalar(bool value);
Value write_scalar(int64_t value);
Value write_scalar(double value);
Value write_scalar(const std::string& value);
Value write_scalar(const std::filesystem::path& value);
size_t read_name(const Source& source, const std::vector<std::string>& names);

/// Returns `source` as a list. A single element is wrapped in a list, and a map with numeric keys, such as `{0: x}`,
/// changes those elements of `defaults`.
Source as_list(const Source& source, Value defaults);

template <class T>
struct ScalarCodec {
  static void read(const Source& source, const Registry& /*registry*/, T& target) { read_scalar(source, target); }
  static Value write(const T& value, Selection /*selection*/) { return write_scalar(value); }
};

}  // namespace detail

template <>
struct Codec<bool> : detail::ScalarCodec<bool> {
  static std::string expected() { return "true or false"; }
};

template <>
struct Codec<int64_t> : detail::ScalarCodec<int64_t> {
  static std::string expected() { return "a whole number"; }
};

template <>
struct Codec<double> : detail::ScalarCodec<double> {
  static std::string expected() { return "a number"; }
};

template <>
struct Codec<std::string> : detail::ScalarCodec<std::string> {
  static std::string expected() { return "text"; }
};

/// A path is made absolute when it is read. It is relative to the file that contains it, and `~` is the home folder.
template <>
struct Codec<std::filesystem::path> : detail::ScalarCodec<std::filesystem::path> {
  static std::string expected() { return "a path"; }
};

/// An enumeration is written by name. It needs a function `std::vector<std::string> names_of(E)` in its namespace,
/// which lists the names in the order of the enumerators.
template <class E>
  requires std::is_enum_v<E>
struct Codec<E> {
  static std::string expected() { return fmt::format("{}", fmt::join(names_of(E{}), " or ")); }
  static void read(const Source& source, const Registry& /*registry*/, E& target) {
    target = static_cast<E>(detail::read_name(source, names_of(E{})));
  }
  static Value write(E value, Selection /*selection*/) {
    return Value::scalar(names_of(E{}).at(static_cast<size_t>(value)));
  }
};

template <class T>
struct Codec<std::optional<T>> {
  static std::string expected() { return Codec<T>::expected(); }
  static void read(const Source& source, const Registry& registry, std::optional<T>& target) {
    Codec<T>::read(source, registry, target ? *target : target.emplace());
  }
  static Value write(const std::optional<T>& value, Selection selection) {
    return value ? Codec<T>::write(*value, selection) : Value();
  }
};

template <class T>
struct Codec<std::vector<T>> {
  static std::string expected() { return "a list, each " + Codec<T>::expected(); }
  static void read(const Source& source, const Registry& registry, std::vector<T>& target) {
    const Source list = detail::as_list(source, write(target, Selection::kAll));
    target.assign(list.value.items.size(), T{});
    for (size_t i = 0; i < target.size(); ++i) Codec<T>::read(list.at(std::to_string(i)), registry, target[i]);
  }
  static Value write(const std::vector<T>& values, Selection selection) {
    Value list = Value::list();
    for (const T& value : values) list.items.push_back(Codec<T>::write(value, selection));
    return list;
  }
};

}  // namespace stoker
