#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <utility>

namespace stoker {

/// Memory from the system, handed out in pieces of any size. Pieces that come back merge with their free neighbours
/// and stay resident, so what a forward pass has freed serves the backward pass, whatever sizes that wants.
/// It is for one thread at a time, and its pieces last as long as the process.
class Arena {
 public:
  using Piece = std::span<std::byte>;

  /// It asks the system for that much address space at a time.
  explicit Arena(size_t segment_bytes) : segment_bytes_(segment_bytes) {}

  /// From the smallest hole that is large enough, or empty if there is none. A piece is as aligned as all sizes are.
  Piece reuse(size_t bytes);
  /// From memory that is not yet resident, or empty if the system has none.
  Piece grow(size_t bytes);
  void give_back(Piece piece);

  size_t idle_bytes() const { return idle_bytes_; }
  /// Returns the holes' whole pages to the system.
  void shrink();

 private:
  using Holes = std::map<std::byte*, size_t>;

  void add_hole(Piece hole);
  Piece remove_hole(Holes::iterator hole);
  /// Removes the hole that ends there, if any.
  Piece remove_hole_before(std::byte* end);

  size_t segment_bytes_;
  Piece untouched_;
  Holes holes_;
  std::set<std::pair<size_t, std::byte*>> holes_by_size_;
  size_t idle_bytes_ = 0;
};

}  // namespace stoker
