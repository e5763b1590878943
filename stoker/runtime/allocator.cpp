#include "stoker/runtime/allocator.h"

#include <c10/core/Allocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/text.h"

// Null, unless the program runs under the address sanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, size_t bytes);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t bytes);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace stoker {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;
/// The cache may always hold this much; beyond it, as much as the most that was ever live.
constexpr int64_t kCacheAllowance = int64_t{64} << 20;

/// Precedes each block's data.
struct alignas(kAlignment) Header {
  size_t capacity;
  int64_t counted;
};

/// Eight sizes for each power of two, so that similar requests share blocks and at most an eighth is wasted.
size_t size_class(size_t bytes) {
  const size_t step = std::max(kAlignment, std::bit_floor(bytes) / 8);
  return (bytes + step - 1) / step * step;
}

Header* allocate_block(size_t capacity) {
  const bool huge = capacity >= kHugePage;
  void* memory = nullptr;
  if (::posix_memalign(&memory, huge ? kHugePage : kAlignment, sizeof(Header) + capacity) != 0) return nullptr;
  if (huge) ::madvise(memory, sizeof(Header) + capacity, MADV_HUGEPAGE);
  return new (memory) Header{capacity, 0};
}

/// Shows the address sanitizer where a tensor ends and when it is freed, which the cache would hide.
void mark_in_use(Header* block, size_t bytes) {
  if (__asan_poison_memory_region == nullptr) return;
  __asan_poison_memory_region(block + 1, block->capacity);
  __asan_unpoison_memory_region(block + 1, bytes);
}

class CachingAllocator final : public c10::Allocator {
 public:
  /// Never destroyed: tensors may be freed during the process's exit.
  static CachingAllocator& instance() {
    static auto* allocator = new CachingAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = bytes == 0 ? nullptr : take(bytes) + 1;
    return {data, data, release, c10::Device(c10::DeviceType::CPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

  MemoryUse use() {
    const std::scoped_lock lock(mutex_);
    return use_;
  }

  void reset_peak() {
    const std::scoped_lock lock(mutex_);
    use_.peak = use_.live;
  }

 private:
  static void release(void* data) {
    if (data != nullptr) instance().give_back(static_cast<Header*>(data) - 1);
  }

  Header* take(size_t bytes) {
    const size_t capacity = size_class(bytes);
    const std::scoped_lock lock(mutex_);
    const auto [limit, counts] = Scoped<Accounting>::current();
    const int64_t counted = counts ? static_cast<int64_t>(bytes) : 0;
    if (counted > limit - use_.live) refuse(bytes);
    Header* block = nullptr;
    if (std::vector<Header*>& blocks = free_[capacity]; !blocks.empty()) {
      block = blocks.back();  // The most recently used is the most likely to be in the processor's cache.
      blocks.pop_back();
      use_.cached -= static_cast<int64_t>(capacity);
    } else {
      block = grow(capacity, limit);
    }
    mark_in_use(block, bytes);
    block->counted = counted;
    use_.live += counted;
    use_.peak = std::max(use_.peak, use_.live);
    most_ever_live_ = std::max(most_ever_live_, use_.live);
    return block;
  }

  Header* grow(size_t capacity, int64_t limit) {
    // A miss with a large cache means that the sizes have changed, as they do for an evaluation.
    const int64_t room = limit - use_.live - static_cast<int64_t>(capacity);
    if (use_.cached > std::min(room, kCacheAllowance + most_ever_live_)) empty_cache();
    if (Header* block = allocate_block(capacity)) return block;
    empty_cache();
    if (Header* block = allocate_block(capacity)) return block;
    refuse(capacity);
  }

  [[noreturn]] void refuse(size_t bytes) const {
    throw OutOfMemory("a tensor of {} does not fit beside the {} in use", format_bytes(static_cast<double>(bytes)),
                      format_bytes(static_cast<double>(use_.live)));
  }

  void give_back(Header* block) {
    const std::scoped_lock lock(mutex_);
    mark_in_use(block, 0);
    free_[block->capacity].push_back(block);
    use_.live -= block->counted;
    use_.cached += static_cast<int64_t>(block->capacity);
  }

  void empty_cache() {
    for (const auto& [capacity, blocks] : free_) {
      for (Header* block : blocks) std::free(block);
    }
    free_.clear();
    use_.cached = 0;
  }

  std::mutex mutex_;
  std::unordered_map<size_t, std::vector<Header*>> free_;
  MemoryUse use_;
  int64_t most_ever_live_ = 0;
};

/// Counts the tensors of a rehearsal, which have no memory.
class MetaAllocator final : public c10::Allocator {
 public:
  static inline thread_local MemoryUse use;

  c10::DataPtr allocate(size_t bytes) override {
    auto* counted = new int64_t(static_cast<int64_t>(bytes));
    use.live += *counted;
    use.peak = std::max(use.peak, use.live);
    return {nullptr, counted, release, c10::Device(c10::DeviceType::Meta)};
  }

  void copy_data(void* /*to*/, const void* /*from*/, size_t /*bytes*/) const override {}

 private:
  static void release(void* context) {
    const std::unique_ptr<int64_t> counted(static_cast<int64_t*>(context));
    use.live -= *counted;
  }
};

}  // namespace

void install_caching_allocator() {
  static MetaAllocator meta;
  c10::SetCPUAllocator(&CachingAllocator::instance(), /*priority=*/1);
  c10::SetAllocator(c10::DeviceType::Meta, &meta, /*priority=*/1);
}

MemoryUse memory_use(c10::Device device) {
  if (device.is_cpu()) return CachingAllocator::instance().use();
  if (device.is_meta()) return MetaAllocator::use;
  const auto statistics = c10::getDeviceAllocator(device.type())->getDeviceStats(device.index());
  const auto& allocated = statistics.allocated_bytes.front();  // The first sums up all pools.
  return {allocated.current, allocated.peak, statistics.reserved_bytes.front().current - allocated.current};
}

void reset_peak_memory(c10::Device device) {
  if (device.is_cpu()) {
    CachingAllocator::instance().reset_peak();
  } else if (device.is_meta()) {
    MetaAllocator::use.peak = MetaAllocator::use.live;
  } else {
    c10::getDeviceAllocator(device.type())->resetPeakStats(device.index());
  }
}

}  // namespace stoker
