#pragma once

#include <utility>
#include <vector>

#include "stoker/text/jinja/value.h"

namespace stoker::jinja {

/// The variables of a running template, by slot. As in Jinja, an assignment inside a loop's pass or a macro ends with
/// it, and a macro sees the global variables but not its caller's.
class Variables {
 public:
  /// Undoes the assignments that were made during its life.
  class Scope {
   public:
    explicit Scope(Variables& variables, bool is_macro = false)
        : variables_(variables), mark_(variables.shadowed_.size()), frame_(variables.frame_) {
      ++variables.open_scopes_;
      if (is_macro) ++variables.frame_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      for (auto& shadowed = variables_.shadowed_; shadowed.size() > mark_; shadowed.pop_back()) {
        variables_.locals_[shadowed.back().first] = std::move(shadowed.back().second);
      }
      --variables_.open_scopes_;
      variables_.frame_ = frame_;
    }

   private:
    Variables& variables_;
    size_t mark_;
    int frame_;
  };

  explicit Variables(std::vector<Value> globals) : globals_(std::move(globals)), locals_(globals_.size()) {}

  const Value& get(size_t slot) const { return locals_[slot].frame == frame_ ? locals_[slot].value : globals_[slot]; }

  void set(size_t slot, Value value) {
    if (open_scopes_ == 0) {
      globals_[slot] = std::move(value);
    } else {
      shadowed_.emplace_back(slot, std::exchange(locals_[slot], {std::move(value), frame_}));
    }
  }

 private:
  struct Local {
    Value value;
    /// How many calls of macros were in progress at the assignment.
    int frame = -1;
  };

  std::vector<Value> globals_;
  std::vector<Local> locals_;
  /// The slot and the previous value of each assignment in the open scopes.
  std::vector<std::pair<size_t, Local>> shadowed_;
  int open_scopes_ = 0;
  int frame_ = 0;
};

}  // namespace stoker::jinja
