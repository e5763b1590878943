#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// A Python pickle, parsed as plain data. Where Python would import and call something, this only records the request,
/// so no code from a file is ever run. A failure throws an `InputError` that gives the problem but no file name.
class Pickle {
 public:
  static constexpr size_t kMaxObjects = 2'000'000;

  struct Object {
    enum class Kind : uint8_t {
      kOther,  ///< None, a bool, a float or a very large integer.
      kInteger,
      kText,
      kCollection,  ///< A tuple, list or set of `items`, or a dict, whose `items` are alternating keys and values.
      kGlobal,      ///< A class or function. `text` is its name, without the module.
      kCall,        ///< A call of the global `text` with `arguments`. `items` holds what was then added to the result.
      kPersistent,  ///< A reference to something stored outside the pickle, which `arguments` identify.
    };

    Kind kind = Kind::kOther;
    int64_t number = 0;
    std::string_view text;
    const Object* arguments = nullptr;
    std::vector<const Object*> items;  ///< The contained objects. These references may form a cycle.
  };

  /// Parses one pickle from the front of `bytes` and advances `bytes` past it. The bytes must outlive this object.
  explicit Pickle(std::string_view& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;
  ~Pickle() = default;

  const Object& root() const { return *root_; }
  const std::deque<Object>& objects() const { return objects_; }

 private:
  std::deque<Object> objects_;
  const Object* root_;
};

}  // namespace stoker
