#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// A Python pickle as plain data. Where Python would import and call something, this only notes that the pickle asks
/// for it, so nothing in a file is ever run. A failure is an `InputError` that just says what is wrong.
class Pickle {
 public:
  static constexpr size_t kMostObjects = 2'000'000;

  struct Object {
    enum class Kind : uint8_t {
      kOther,  ///< None, a truth value, a fraction or a huge number.
      kInteger,
      kText,
      kCollection,  ///< A tuple, list or set of `items`, or a dict, whose `items` are keys and values in turn.
      kGlobal,      ///< `text` is the name of a class or function, without its module.
      kCall,        ///< Of the global `text`, with `arguments`. What was then put into the result is in `items`.
      kPersistent,  ///< Something that is stored elsewhere, and that `arguments` identify.
    };

    Kind kind = Kind::kOther;
    int64_t number = 0;
    std::string_view text;
    const Object* arguments = nullptr;
    std::vector<const Object*> items;  ///< They may lead in a circle.
  };

  /// Takes one pickle off the front of `bytes`, whose contents must outlive this.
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
