#include "stoker/runtime/allocator.h"

#include <c10/core/Allocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/runtime/arena.h"

// These functions are null unless the program runs under the address sanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, size_t bytes);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t bytes);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace stoker {
namespace {

constexpr size_t kAlignment = 64;
/// Smaller blocks come from a separate arena, so that those that outlive a step cannot fragment a large free block.
constexpr size_t kLargeBlock = size_t{1} << 18;
/// Cached free blocks may add up to this much plus the highest number of bytes that were ever live.
constexpr int64_t kCacheAllowance = int64_t{64} << 20;

/// The header that precedes each block's data.
struct alignas(kAlignment) BlockHeader {
  size_t size;
  int64_t counted;
};

/// Shows the address sanitizer where a tensor ends and when it is freed, which the arenas would hide.
void mark_in_use(Arena::Piece block, size_t bytes) {
  if (__asan_poison_memory_region == nullptr) return;
  __asan_poison_memory_region(block.data(), block.size());
  __asan_unpoison_memory_region(block.data(), bytes);
}

class CachingAllocator final : public c10::Allocator {
 public:
  /// Returns the allocator. It is never destroyed, because tensors may be freed while the process exits.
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
    return {use_.live, use_.peak, static_cast<int64_t>(small_.idle_bytes() + large_.idle_bytes())};
  }

  void reset_peak() {
    const std::scoped_lock lock(mutex_);
    use_.peak = use_.live;
  }

 private:
  static void release(void* data) {
    if (data != nullptr) instance().give_back(static_cast<BlockHeader*>(data) - 1);
  }

  BlockHeader* take(size_t bytes) {
    const size_t size = sizeof(BlockHeader) + (bytes / kAlignment + 1) * kAlignment;  // With a gap for the sanitizer.
    const std::scoped_lock lock(mutex_);
    const auto [limit, counts] = Scoped<Accounting>::current();
    const int64_t counted = counts ? static_cast<int64_t>(bytes) : 0;
    if (counted > limit - use_.live) throw_out_of_memory(bytes);
    Arena::Piece block = arena_for(size).reuse(size);
    if (block.empty()) block = grow(size, limit);
    if (block.empty()) throw_out_of_memory(bytes);
    mark_in_use(block, sizeof(BlockHeader) + bytes);
    use_.live += counted;
    use_.peak = std::max(use_.peak, use_.live);
    all_time_peak_ = std::max(all_time_peak_, use_.live);
    return new (block.data()) BlockHeader{size, counted};
  }

  Arena::Piece grow(size_t size, int64_t limit) {
    const int64_t room = limit - use_.live - static_cast<int64_t>(size);
    if (std::cmp_greater(large_.idle_bytes(), std::min(room, kCacheAllowance + all_time_peak_))) large_.shrink();
    if (const Arena::Piece block = arena_for(size).grow(size); !block.empty()) return block;
    large_.shrink();
    return arena_for(size).grow(size);
  }

  [[noreturn]] void throw_out_of_memory(size_t bytes) const {
    throw OutOfMemory("a tensor of {} does not fit beside the {} in use", format_bytes(static_cast<double>(bytes)),
                      format_bytes(static_cast<double>(use_.live)));
  }

  void give_back(BlockHeader* header) {
    const Arena::Piece block(reinterpret_cast<std::byte*>(header), header->size);
    const std::scoped_lock lock(mutex_);
    use_.live -= header->counted;
    mark_in_use(block, 0);
    arena_for(block.size()).give_back(block);
  }

  Arena& arena_for(size_t size) { return size < kLargeBlock ? small_ : large_; }

  std::mutex mutex_;
  Arena small_{size_t{1} << 24};
  Arena large_{size_t{1} << 30};
  MemoryUse use_;
  int64_t all_time_peak_ = 0;
};

/// Counts the bytes of the meta tensors in a dry run, without allocating memory for them.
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
  const auto& allocated = statistics.allocated_bytes.front();  // The first entry is the sum over all pools.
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
