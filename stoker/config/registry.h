#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <any>
#include "stoker/config/options.h"

namespace stoker {

/// A component is a struct of options that a recipe selects by name, such as `SgdOptions`. Its `Kind` is the interface
/// that it builds. That interface has a `kKind`, such as "optimizer", and a `Context`, which holds what `build` needs
/// besides the options. A component may also have:
///
/// - `registered_name()`, if one type stands for many components;
/// - `static constexpr bool kNeedsValidation = true`, if it steers a run by its evaluations, which keeps those
///   evaluations off the test split;
/// - `adapter()`, which returns the `CheckpointAdapter` of a model;
/// - `target()`, which returns the `Target` of a task.
template <class T>
concept Component = Options<T> && requires(const T options, const typename T::Kind::Context& context) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::kHelp } -> std::convertible_to<std::string_view>;
  { options.build(context) } -> std::convertible_to<std::unique_ptr<typename T::Kind>>;
};

namespace detail {

/// A component's options with their type erased. They are immutable, so copies of a recipe share them.
class AnyComponent {
 public:
  virtual ~AnyComponent() = default;
  virtual std::string_view kind() const = 0;
  virtual std::string_view name() const = 0;
  virtual std::string_view summary() const = 0;
  virtual std::vector<OptionHelp> help() const = 0;
  virtual bool needs_validation() const = 0;
  /// Returns the result of the component's `adapter()`, or nothing if it has no such function.
  virtual std::any adapter() const = 0;
  /// Returns the result of the component's `target()`, or nothing if it has no such function.
  virtual std::any target() const = 0;
  virtual Value write(Selection selection) const = 0;
  /// Returns a copy with the options in `source` applied.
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
  std::any adapter() const override {
    if constexpr (requires { options_.adapter(); }) {
      return options_.adapter();
    } else {
      return {};
    }
  }
  std::any target() const override {
    if constexpr (requires { options_.target(); }) {
      return options_.target();
    } else {
      return {};
    }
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

/// The components that recipes may name. Built-in components and a program's own are added through the same call.
class Registry {
 public:
  /// Adds each of the components with its default options.
  template <Component... T>
  void add() {
    (insert(std::make_shared<detail::HeldComponent<T>>(T{})), ...);
  }

  /// Adds a component with these options as its defaults.
  template <Component T>
  void add(T options) {
    insert(std::make_shared<detail::HeldComponent<T>>(std::move(options)));
  }

  /// Registers a recipe that was made in code under `name`. Its components may hold things that YAML cannot, such as a
  /// module or a function, so they replace any registered components of the same name.
  void adopt(const std::string& name, const Value& recipe);
  /// Returns the recipe that was adopted under this name, or null.
  const Value* adopted(const std::string& name) const { return recipes_.find(name); }

  /// Returns the kinds of the components, in the order of registration.
  std::vector<std::string> kinds() const;
  /// Returns the names of the components of one kind, in the order of registration.
  std::vector<std::string> names(std::string_view kind) const;

  /// Returns a component with its default options, or null.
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
  /// Returns the result of the component's `adapter()`; see `adapter_of`.
  std::any adapter() const { return component_ ? component_->adapter() : std::any(); }
  /// Returns the result of the component's `target()`; see `Recipe::target`.
  std::any target() const { return component_ ? component_->target() : std::any(); }
  /// Returns where the choice was written, for errors that show only when the component meets the data.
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
