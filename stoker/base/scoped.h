#pragma once

#include <utility>

namespace stoker {

/// Sets a thread-local value of type `T` until the end of the scope. `current()` returns the value of this thread's
/// innermost `Scoped<T>`, or `T{}` if there is none.
template <class T>
class Scoped {
 public:
  explicit Scoped(T value) : value_(std::move(value)), outer_(std::exchange(innermost(), &value_)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { innermost() = outer_; }

  static const T& current() { return *innermost(); }

 private:
  static const T*& innermost() {
    static const T kDefault{};
    thread_local const T* pointer = &kDefault;
    return pointer;
  }

  T value_;
  const T* outer_;
};

}  // namespace stoker
