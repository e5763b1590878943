#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stoker/base/options.h"

namespace stoker {

/// The options of something that a recipe selects by name. `Kind` is the interface that it builds, and has a
/// `kKind` ("optimizer") and a `Context`: what a component needs besides its options. One type may stand
/// for many components if it has a `registered_name()`. A hook or schedule that steers a run by its evaluations sets
/// `static constexpr bool kNeedsValidation = true`, which keeps those evaluations off the test split.
template <class T>
concept Component = Options<T> && requires(const T options, const typename T::Kind::Context& context) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::kHelp } -> std::convertible_to<std::string_view>;
  { options.build(context) } -> std::convertible_to<std::unique_ptr<typename T::Kind>>;
};

namespace detail {

/// A component's options with their type erased. Immutable, so copies of a recipe share them.
class AnyComponent {
 public:
  virtual ~AnyComponent() = default;
  virtual std::string_view kind() const = 0;
  virtual std::string_view name() const = 0;
  virtual std::string_view summary() const = 0;
  virtual std::vector<OptionHelp> help() const = 0;
  virtual bool needs_validation() const = 0;
  virtual Value write(Selection selection) const = 0;
  /// A copy with the options in `source` applied.
  virtual std::shared_ptr<const AnyComponent> with(const Source& source, const Registry& registry) const = 0;
};

template <class Kind>
class ComponentOf : public AnyComponent {
 public:
  virtual std::unique_ptr<Kind> build(const typename Kind::Context& context) const = 0;
};

template <Component T>
class HeldComponent final : public ComponentOf<typename T::Kind> {
 public:
  using Kind = typename T::Kind;

  explicit HeldComponent(T options) : options_(std::move(options)) {}

  std::string_view kind() const override { return Kind::kKind; }
  std::string_view name() const override {
    if constexpr (requires { options_.registered_name(); }) {
      return options_.registered_name();
    } else {
      return T::kName;
    }
  }
  std::string_view summary() const override { return T::kHelp; }
  std::vector<OptionHelp> help() const override { return help_for(options_); }
  bool needs_validation() const override {
    return requires { requires T::kNeedsValidation; };
  }
  Value write(Selection selection) const override { return Codec<T>::write(options_, selection); }
  std::shared_ptr<const AnyComponent> with(const Source& source, const Registry& registry) const override {
    T options = options_;
    read_options(source, registry, options, name());
    return std::make_shared<HeldComponent>(std::move(options));
  }
  std::unique_ptr<Kind> build(const typename Kind::Context& context) const override { return options_.build(context); }

 private:
  T options_;
};

using ComponentPtr = std::shared_ptr<const AnyComponent>;

/// Reads a bare name or `{type: name, ...}`. Without a type, the options apply to `fallback`.
ComponentPtr read_component(const Source& source, const Registry& registry, std::string_view kind,
                            const ComponentPtr& fallback);
Value write_component(const ComponentPtr& component, Selection selection);

}  // namespace detail

/// The components that recipes may name. Built-ins and users' own are added through the same call.
class Registry {
 public:
  template <Component... T>
  void add() {
    (insert(std::make_shared<detail::HeldComponent<T>>(T{})), ...);
  }

  /// With these options as its defaults.
  template <Component T>
  void add(T options) {
    insert(std::make_shared<detail::HeldComponent<T>>(std::move(options)));
  }

  /// Takes in a recipe that was made in code, and written out. Its components may hold what no text can, such as a
  /// module or a function, so they take the place of any of the same name.
  void adopt(const std::string& name, const Value& recipe);
  /// Null if there is none of that name.
  const Value* adopted(const std::string& name) const { return recipes_.find(name); }

  /// Both in the order of registration.
  std::vector<std::string> kinds() const;
  std::vector<std::string> names(std::string_view kind) const;

  /// A component with its default options, or null.
  detail::ComponentPtr find(std::string_view kind, std::string_view name) const;

 private:
  void insert(detail::ComponentPtr component);
  void insert_unknown(const Value& value);

  std::vector<detail::ComponentPtr> components_;
  Value recipes_ = Value::map();
};

/// A component of some kind, chosen and configured but not yet built.
template <class Kind>
class Choice {
 public:
  Choice() = default;

  template <Component T>
    requires std::same_as<typename T::Kind, Kind>
  Choice(T options)  // NOLINT(google-explicit-constructor): `recipe.optimizer = SgdOptions{}` should read well.
      : component_(std::make_shared<detail::HeldComponent<T>>(std::move(options))),
        source_{{}, std::string(T::kName)} {}

  std::string_view name() const { return component_->name(); }
  /// Whether the component steers a run by its evaluations; see `Component`.
  bool needs_validation() const { return component_ && component_->needs_validation(); }
  /// Where the choice was written, for errors that show only once it meets the data.
  const Source& source() const { return source_; }

  std::unique_ptr<Kind> build(const typename Kind::Context& context) const {
    if (!component_) throw InputError("the recipe names no {}", Kind::kKind);
    return source_.blame([&] { return static_cast<const detail::ComponentOf<Kind>&>(*component_).build(context); });
  }

 private:
  friend struct Codec<Choice>;

  detail::ComponentPtr component_;
  Source source_;
};

template <class Kind>
struct Codec<Choice<Kind>> {
  static std::string expected() { return fmt::format("a name from `stoker list {}`", Kind::kKind); }
  static void read(const Source& source, const Registry& registry, Choice<Kind>& target) {
    target.component_ = detail::read_component(source, registry, Kind::kKind, target.component_);
    target.source_ = source;
  }
  static Value write(const Choice<Kind>& choice, Selection selection) {
    return detail::write_component(choice.component_, selection);
  }
};

}  // namespace stoker
