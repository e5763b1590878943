#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace stoker {

/// A failure that the user's input did not cause. The command exits with status 1.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

/// Thrown when the loss, the gradient or a weight is no longer finite. Retrying would not help.
class Diverged : public Error {
 public:
  using Error::Error;
};

/// Thrown when a tensor does not fit in the machine's memory, or would exceed the memory limit.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// An error in a recipe, argument or file. The message names the place, the rule, the value and the remedy. The command
/// exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// An invalid option, thrown by code that knows the option's key but not where it was written. `Source::blame` adds the
/// file, the line and the rest of the key.
class OptionError : public InputError {
 public:
  /// `problem` continues a sentence that starts with the key: "must be positive; got -1".
  template <class... Args>
  OptionError(const std::string& key, fmt::format_string<Args...> problem, Args&&... args)
      : InputError("{} {}", key, fmt::format(problem, std::forward<Args>(args)...)), key_size_(key.size()) {}

  std::string key() const { return {what(), key_size_}; }
  std::string problem() const { return what() + key_size_ + 1; }

 private:
  size_t key_size_;
};

}  // namespace stoker
