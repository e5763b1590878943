#include "stoker/runtime/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace stoker {
namespace {

size_t page_size() { return static_cast<size_t>(::getpagesize()); }

Arena::Piece map_segment(size_t least_bytes) {
  const size_t bytes = (least_bytes + page_size() - 1) / page_size() * page_size();
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {};
  ::madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), bytes};
}

/// Unmaps the whole pages within `piece`, and returns what is left on either side.
std::pair<Arena::Piece, Arena::Piece> unmap_whole_pages(Arena::Piece piece) {
  const auto start = reinterpret_cast<uintptr_t>(piece.data());
  const size_t before = -start % page_size();
  const size_t after = (start + piece.size()) % page_size();
  if (before + after >= piece.size() || ::munmap(piece.data() + before, piece.size() - before - after) != 0)
    return {piece, {}};
  return {piece.first(before), piece.last(after)};
}

}  // namespace

Arena::Piece Arena::reuse(size_t bytes) {
  const auto best = holes_by_size_.lower_bound({bytes, nullptr});
  if (best == holes_by_size_.end()) return {};
  const Piece hole = remove_hole(holes_.find(best->second));
  add_hole(hole.subspan(bytes));
  return hole.first(bytes);
}

Arena::Piece Arena::grow(size_t bytes) {
  const Piece last = remove_hole_before(untouched_.data());
  if (const Piece room(last.data(), last.size() + untouched_.size()); last.size() <= bytes && bytes <= room.size()) {
    untouched_ = room.subspan(bytes);
    return room.first(bytes);
  }
  add_hole(last);
  Piece segment = map_segment(std::max(bytes, segment_bytes_));
  if (segment.empty()) segment = map_segment(bytes);  // Address space may be limited too.
  if (segment.empty()) return {};
  give_back(unmap_whole_pages(untouched_).first);
  untouched_ = segment.subspan(bytes);
  return segment.first(bytes);
}

void Arena::give_back(Piece piece) {
  const auto next = holes_.find(piece.data() + piece.size());
  const size_t after = next == holes_.end() ? 0 : remove_hole(next).size();
  const Piece before = remove_hole_before(piece.data());
  add_hole({before.data(), before.size() + piece.size() + after});
}

void Arena::shrink() {
  holes_by_size_.clear();
  idle_bytes_ = 0;
  for (const auto& [start, bytes] : std::exchange(holes_, {})) {
    const auto [before, after] = unmap_whole_pages({start, bytes});
    add_hole(before);
    add_hole(after);
  }
}

void Arena::add_hole(Piece hole) {
  if (hole.empty()) return;
  holes_.emplace(hole.data(), hole.size());
  holes_by_size_.emplace(hole.size(), hole.data());
  idle_bytes_ += hole.size();
}

Arena::Piece Arena::remove_hole(Holes::iterator hole) {
  const auto [start, bytes] = *hole;
  holes_.erase(hole);
  holes_by_size_.erase({bytes, start});
  idle_bytes_ -= bytes;
  return {start, bytes};
}

Arena::Piece Arena::remove_hole_before(std::byte* end) {
  auto hole = holes_.lower_bound(end);
  if (hole == holes_.begin()) return {end, 0};
  --hole;
  return hole->first + hole->second == end ? remove_hole(hole) : Piece(end, 0);
}

}  // namespace stoker
