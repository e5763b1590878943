#include "stoker/comm/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "stoker/base/error.h"
#include "stoker/base/process.h"
#include "stoker/comm/ring_messenger.h"

namespace stoker {
namespace {

constexpr auto kRankVariable = "STOKER_RANK";
constexpr auto kRanksVariable = "STOKER_RANKS";
constexpr auto kDescriptorVariable = "STOKER_SHARED_MEMORY";
constexpr size_t kPage = 4096;

[[noreturn]] void fail_to_share_memory(int ranks) {
  throw Error("cannot set up shared memory for {} ranks: {}", ranks, std::generic_category().message(errno));
}

}  // namespace

size_t SharedMemory::Ring::write(std::span<const char> bytes) const {
  const size_t written = counters_->written.load(std::memory_order_relaxed);
  const size_t room = data_.size() - (written - counters_->read.load(std::memory_order_acquire));
  const size_t count = std::min({bytes.size(), room, data_.size() - written % data_.size()});
  if (count == 0) return 0;
  std::memcpy(&data_[written % data_.size()], bytes.data(), count);
  counters_->written.store(written + count, std::memory_order_release);
  return count + write(bytes.subspan(count));  // The rest wraps around.
}

size_t SharedMemory::Ring::read(std::span<char> bytes) const {
  const size_t read_before = counters_->read.load(std::memory_order_relaxed);
  const size_t arrived = counters_->written.load(std::memory_order_acquire) - read_before;
  const size_t count = std::min({bytes.size(), arrived, data_.size() - read_before % data_.size()});
  if (count == 0) return 0;
  std::memcpy(bytes.data(), &data_[read_before % data_.size()], count);
  counters_->read.store(read_before + count, std::memory_order_release);
  return count + read(bytes.subspan(count));
}

SharedMemory::SharedMemory(int ranks) : SharedMemory(ranks, ::memfd_create("stoker-ranks", 0)) {}

SharedMemory::SharedMemory(int ranks, int descriptor) : ranks_(ranks), descriptor_(descriptor) {
  const size_t size = ring_offset(ranks * ranks);
  if (descriptor < 0 || ::ftruncate(descriptor, static_cast<off_t>(size)) != 0) fail_to_share_memory(ranks);
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) fail_to_share_memory(ranks);
  memory_ = static_cast<char*>(memory);
}

SharedMemory::~SharedMemory() {
  ::munmap(memory_, ring_offset(ranks_ * ranks_));
  ::close(descriptor_);
}

std::vector<std::string> SharedMemory::environment_for(int rank) const {
  return {fmt::format("{}={}", kRankVariable, rank), fmt::format("{}={}", kRanksVariable, ranks_),
          fmt::format("{}={}", kDescriptorVariable, descriptor_)};
}

bool SharedMemory::is_inherited() {
  static const bool kIsInherited = !environment_variable(kDescriptorVariable).empty();
  return kIsInherited;
}

/// A message that fits in its ring is sent without making the sender wait. So a ring is as large as a typical message,
/// unless there are many rings.
size_t SharedMemory::ring_bytes() const {
  constexpr size_t kAllRings = size_t{128} << 20;
  const auto rings = static_cast<size_t>(ranks_) * static_cast<size_t>(ranks_);
  return std::clamp(kAllRings / rings / kPage * kPage, 4 * kPage, size_t{8} << 20);
}

size_t SharedMemory::ring_offset(int number) const {
  const size_t first = (sizeof(Header) + sizeof(Mailbox) * static_cast<size_t>(ranks_)) / kPage * kPage + kPage;
  return first + static_cast<size_t>(number) * (sizeof(Ring::Counters) + ring_bytes());
}

SharedMemory::Ring SharedMemory::ring(int from, int to) const {
  char* start = memory_ + ring_offset(from * ranks_ + to);
  Ring ring;
  ring.counters_ = reinterpret_cast<Ring::Counters*>(start);
  ring.data_ = {start + sizeof(Ring::Counters), ring_bytes()};
  return ring;
}

SharedMemory::Mailbox& SharedMemory::mailbox(int rank) const {
  return reinterpret_cast<Mailbox*>(memory_ + sizeof(Header))[rank];
}

Messenger& shared_memory_messenger() {
  const auto number_in = [](const char* variable) { return std::stoi(environment_variable(variable)); };
  static const SharedMemory kMemory(number_in(kRanksVariable), number_in(kDescriptorVariable));
  static RingMessenger messenger(kMemory, number_in(kRankVariable));
  // A child of this rank must not treat itself as a rank.
  ::unsetenv(kDescriptorVariable);
  ::fcntl(kMemory.descriptor_, F_SETFD, FD_CLOEXEC);
  return messenger;
}

}  // namespace stoker
