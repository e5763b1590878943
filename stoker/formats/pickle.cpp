// Parses the opcodes that Python writes for protocols 2 to 5. Python's module `pickletools` describes them.
#include "stoker/formats/pickle.h"

#include <map>

#include "stoker/base/error.h"

namespace stoker {
namespace {

class Unpickler {
 public:
  using Object = Pickle::Object;
  using Kind = Object::Kind;

  Unpickler(std::string_view& bytes, std::deque<Object>& objects) : bytes_(bytes), objects_(objects) {}

  const Object* run() {
    for (uint8_t opcode = byte(); opcode != '.'; opcode = byte()) {
      if (!push_value(opcode) && !change_stack(opcode)) throw InputError("its pickle has the opcode {:#04x}", opcode);
      if (objects_.size() + stack_.size() + marks_.size() + memo_.size() + inserted_ > 4 * Pickle::kMaxObjects ||
          objects_.size() > Pickle::kMaxObjects)
        throw InputError("its pickle has more than {} objects", Pickle::kMaxObjects);
    }
    return pop();
  }

 private:
  bool push_value(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case 'N': case 0x88: case 0x89: return push({});
      case 'G':                       return take(8), push({});
      case 'K':                       return push({Kind::kInteger, number(1)});
      case 'M':                       return push({Kind::kInteger, number(2)});
      case 'J':                       return push({Kind::kInteger, static_cast<int32_t>(number(4))});
      case 0x8a:                      return push(long_integer());
      case 'U': case 'C': case 0x8c:  return push({.kind = Kind::kText, .text = take(number(1))});
      case 'T': case 'B': case 'X':   return push({.kind = Kind::kText, .text = take(number(4))});
      case '}': case ']': case ')': case 0x8f: return push({Kind::kCollection});
      case 0x85: case 0x86: case 0x87: return push({.kind = Kind::kCollection, .items = pop_many(opcode - 0x84U)});
      case 't': case 0x91:            return push({.kind = Kind::kCollection, .items = pop_to_mark()});
      case 'c':                       return line(), push({.kind = Kind::kGlobal, .text = line()});
      case 0x93:                      return push({.kind = Kind::kGlobal, .text = pop_many(2)[1]->text});
      case 'R': case 0x81:            return push(call(pop_many(2)));
      case 'Q':                       return push({.kind = Kind::kPersistent, .arguments = pop()});
      default:                        return false;
    }
    // clang-format on
  }

  bool change_stack(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case 0x80: take(1); break;  // The protocol.
      case 0x95: take(8); break;  // A frame's length.
      case '(':  marks_.push_back(stack_.size()); break;
      case 'q':  memo_[number(1)] = top(); break;
      case 'r':  memo_[number(4)] = top(); break;
      case 0x94: memo_.emplace(std::ssize(memo_), top()); break;
      case 'h':  push_from_memo(number(1)); break;
      case 'j':  push_from_memo(number(4)); break;
      case 'a':  insert(pop_many(1)); break;
      case 's':  insert(pop_many(2)); break;
      case 'e': case 'u': case 0x90: insert(pop_to_mark()); break;
      case 'b': case '0': pop(); break;  // BUILD (an object's attributes) and POP both discard the top.
      default:   return false;
    }
    // clang-format on
    return true;
  }

  std::string_view take(int64_t count) {
    if (count > std::ssize(bytes_)) throw InputError("its pickle is cut short");
    const std::string_view taken = bytes_.substr(0, static_cast<size_t>(count));
    bytes_.remove_prefix(taken.size());
    return taken;
  }

  uint8_t byte() { return static_cast<uint8_t>(take(1).front()); }

  /// Reads an unsigned little-endian integer of fewer than 8 bytes.
  int64_t number(int64_t size) {
    int64_t value = 0;
    for (int64_t i = 0; i < size; ++i) value |= int64_t{byte()} << (8 * i);
    return value;
  }

  Object long_integer() {
    const int64_t size = byte();
    if (size == 0 || size > 7) return take(size), Object{size == 0 ? Kind::kInteger : Kind::kOther};
    const int64_t value = number(size);
    const int64_t sign = int64_t{1} << (8 * size - 1);
    return {Kind::kInteger, (value ^ sign) - sign};
  }

  std::string_view line() {
    const std::string_view text = take(static_cast<int64_t>(std::min(bytes_.find('\n'), bytes_.size())));
    take(1);
    return text;
  }

  static Object call(const std::vector<const Object*>& parts) {
    return {.kind = Kind::kCall, .text = parts[0]->text, .arguments = parts[1]};
  }

  bool push(Object object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }

  [[noreturn]] static void fail() { throw InputError("its pickle is damaged"); }

  Object* top() const {
    if (stack_.empty()) fail();
    return stack_.back();
  }

  const Object* pop() { return pop_many(1).front(); }

  std::vector<const Object*> pop_many(size_t count) {
    if (count > stack_.size()) fail();
    std::vector<const Object*> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<const Object*> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    inserted_ += count;
    return pop_many(count);
  }

  void insert(const std::vector<const Object*>& items) {
    top()->items.insert(top()->items.end(), items.begin(), items.end());
    ++inserted_;
  }

  void push_from_memo(int64_t key) {
    if (!memo_.contains(key)) fail();
    stack_.push_back(memo_[key]);
  }

  std::string_view& bytes_;
  std::deque<Object>& objects_;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, Object*> memo_;
  size_t inserted_ = 0;
};

}  // namespace

Pickle::Pickle(std::string_view& bytes) : root_(Unpickler(bytes, objects_).run()) {}

}  // namespace stoker
