#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stoker/config/codec.h"

namespace stoker {

/// The description of one option, which is one row in the reference of options.
struct OptionHelp {
  std::string key;
  std::string expected;
  std::string fallback;  ///< The default value, or "required".
  std::string help;
};

/// One option of a struct, with its validation rules. Bounds apply to a number, or to every number in a list.
class Field {
 public:
  Field& required();
  Field& at_least(double bound);
  Field& at_most(double bound);
  Field& above(double bound);
  Field& below(double bound);
  /// Sets the word that a recipe uses to leave a `std::optional` empty, such as "never", "auto" or "all".
  Field& or_word(std::string word);
  /// Marks an option that may differ when a run is resumed.
  Field& may_change();

 private:
  friend class Fields;

  struct Bound {
    std::string rule;
    std::function<bool(double)> holds;
  };

  void read(const Source& source, const Registry& registry) const;
  void check_bounds(const Value& value, const Source& source) const;
  Value write(Selection selection) const;

  std::string name_;
  std::string help_;
  std::string expected_;
  std::string empty_word_;
  bool required_ = false;
  bool may_change_ = false;
  std::vector<Bound> bounds_;
  std::function<void(const Source&, const Registry&)> read_;
  std::function<Value(Selection)> write_;
  std::function<void()> clear_;                      // Only optionals have this.
  std::function<std::vector<OptionHelp>()> nested_;  // Only structs and lists of structs have this.
};

class Fields;

/// An options type is a plain struct with default values that lists its fields once, in `void describe(Fields&)`.
/// Parsing, help and the saved recipe all come from that list. Rules that involve several fields go in an optional
/// `void complete()`, which runs after reading and throws `OptionError`.
template <class T>
concept Options = requires(T options, Fields& fields) { options.describe(fields); };

template <Options T>
std::vector<OptionHelp> help_for(T options = {});

/// The list of an options struct's fields, each bound to a member of one instance.
class Fields {
 public:
  template <Options T>
  explicit Fields(T& options) {
    options.describe(*this);
  }

  /// Declares the option `name`, which is stored in `member`. Chain rules onto the result, as in `.at_least(0)`.
  template <class T>
  Field& add(std::string name, T& member, std::string help) {
    Field& field = fields_.emplace_back();
    field.name_ = std::move(name);
    field.help_ = std::move(help);
    field.expected_ = Codec<T>::expected();
    field.read_ = [&member](const Source& source, const Registry& registry) {
      Codec<T>::read(source, registry, member);
    };
    field.write_ = [&member](Selection selection) { return Codec<T>::write(member, selection); };
    if constexpr (requires { member = std::nullopt; }) field.clear_ = [&member] { member = std::nullopt; };
    if constexpr (Options<T>) {
      field.nested_ = [&member] { return help_for(member); };
    } else if constexpr (requires { requires Options<typename T::value_type>; }) {
      field.nested_ = [] { return help_for<typename T::value_type>(); };
    }
    return field;
  }

  /// Sets the members from a map. `owner` names the struct in errors.
  void read(const Source& source, const Registry& registry, std::string_view owner) const;
  /// Returns the selected options as a map. `defaults` holds the fields of a default-constructed struct of that type.
  Value write(Selection selection, const Fields& defaults) const;
  std::vector<OptionHelp> help() const;

 private:
  void refuse_unknown_keys(const Source& source, std::string_view owner) const;

  std::deque<Field> fields_;
};

template <Options T>
std::vector<OptionHelp> help_for(T options) {
  return Fields(options).help();
}

template <Options T>
void read_options(const Source& source, const Registry& registry, T& options, std::string_view owner) {
  Fields(options).read(source, registry, owner);
  if constexpr (requires { options.complete(); }) source.blame([&] { options.complete(); });
}

/// An options struct is written as a map. If the struct names a `kShorthand` key, a scalar `x` means `{key: x}`.
template <Options T>
struct Codec<T> {
  static std::string expected() { return "a map"; }
  static void read(const Source& source, const Registry& registry, T& target) {
    const std::string_view owner = source.key.empty() ? std::string_view("a recipe") : source.key;
    if constexpr (requires { T::kShorthand; }) {
      if (source.value.is_scalar())
        return read_options({nest(T::kShorthand, source.value), source.key}, registry, target, owner);
    }
    read_options(source, registry, target, owner);
  }
  static Value write(T options, Selection selection) {
    T defaults{};
    return Fields(options).write(selection, Fields(defaults));
  }
};

}  // namespace stoker
