#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/jinja/syntax.h"

namespace stoker::jinja {

/// A template in the subset of Jinja that chat templates use, with the settings and functions of transformers'
/// `apply_chat_template`. It can read nothing but its variables, and `limits.h` bounds what it can compute.
///
/// Every failure is an `InputError` that names the line. Syntax and tags are checked when the template is parsed. A
/// filter, a test, a method or a function that Stoker lacks is refused only when it is reached, because many templates
/// use rare ones in their branches for tools and images.
class Template {
 public:
  /// `variables` is an object with the values that every rendering sees. Errors start with `place`.
  Template(std::string_view source, const Json& variables, std::string place);
  /// Undefined variables point to their names in the program, so a template cannot be copied.
  Template(const Template&) = delete;
  Template& operator=(const Template&) = delete;

  /// Renders the template with some more variables. Several threads may call this at once.
  TracedText render(std::initializer_list<std::pair<std::string_view, Value>> variables = {}) const;

  const std::string& place() const { return place_; }

 private:
  std::string place_;
  Program program_;
  std::vector<Value> globals_;
};

}  // namespace stoker::jinja
