#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <utility>

namespace stoker {

/// A memory pool that gets segments from the system and hands out pieces of any size. A freed piece becomes a hole,
/// which merges with adjacent holes and stays resident. So the backward pass can reuse what the forward pass freed,
/// whatever sizes it needs. An arena is not thread-safe, and its pieces stay valid until the process exits.
class Arena {
 public:
  using Piece = std::span<std::byte>;

  /// Creates an arena that maps `segment_bytes` of address space at a time.
  explicit Arena(size_t segment_bytes) : segment_bytes_(segment_bytes) {}

  /// Allocates from the smallest hole that is large enough (best fit), or returns an empty piece if there is none. If
  /// all requested sizes are multiples of an alignment, all pieces have that alignment.
  Piece reuse(size_t bytes);
  /// Allocates from memory that is not yet resident, or returns an empty piece if the system has none.
  Piece grow(size_t bytes);
  /// Frees a piece, which becomes a hole.
  void give_back(Piece piece);

  /// Returns the total size of the holes.
  size_t idle_bytes() const { return idle_bytes_; }
  /// Returns the holes' whole pages to the system.
  void shrink();

 private:
  using Holes = std::map<std::byte*, size_t>;

  void add_hole(Piece hole);
  Piece remove_hole(Holes::iterator hole);
  /// Removes and returns the hole that ends at `end`, or returns an empty piece if there is none.
  Piece remove_hole_before(std::byte* end);

  size_t segment_bytes_;
  Piece untouched_;
  Holes holes_;
  std::set<std::pair<size_t, std::byte*>> holes_by_size_;
  size_t idle_bytes_ = 0;
};

}  // namespace stoker
