#include "stoker/runtime/arena.h"

#include <algorithm>

#include "tests/kernels/oracle.h"

namespace stoker::test {
namespace {

Arena::Piece take(Arena& arena, size_t bytes) {
  const Arena::Piece reused = arena.reuse(bytes);
  return reused.empty() ? arena.grow(bytes) : reused;
}

TEST(Arena, FreedNeighboursServeALargerPiece) {
  Arena arena(1 << 20);
  const std::array pieces{take(arena, 6400), take(arena, 640), take(arena, 64000), take(arena, 64)};
  for (const size_t i : {0, 2}) arena.give_back(pieces[i]);
  EXPECT_TRUE(arena.reuse(71040).empty());
  arena.give_back(pieces[1]);
  EXPECT_EQ(arena.reuse(71040).data(), pieces[0].data());
  EXPECT_EQ(arena.idle_bytes(), 0);

  arena.give_back(pieces[3]);
  EXPECT_EQ(take(arena, 128).data(), pieces[3].data());
}

TEST(Arena, PiecesKeepTheirContentsWhateverHappensAroundThem) {
  Arena arena(1 << 16);
  Dice dice(1);
  std::vector<std::pair<Arena::Piece, std::byte>> live;
  const auto give_one_back = [&] {
    const auto chosen = live.begin() + dice(0, std::ssize(live) - 1);
    const auto [piece, mark] = *chosen;
    EXPECT_EQ(std::ranges::count(piece, mark), piece.size());
    arena.give_back(piece);
    live.erase(chosen);
  };
  for (int turn = 0; turn < 5000 && !HasFailure(); ++turn) {
    const auto bytes = static_cast<size_t>(64 * dice(1, dice.flip() ? 20 : 1500));
    const auto [piece, mark] = live.emplace_back(take(arena, bytes), static_cast<std::byte>(turn));
    ASSERT_EQ(piece.size(), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(piece.data()) % 64, 0);
    std::ranges::fill(piece, mark);
    while (std::ssize(live) > dice(0, 200)) give_one_back();
    if (dice(0, 50) == 0) arena.shrink();
  }
  while (!live.empty()) give_one_back();
  arena.shrink();
  EXPECT_LT(arena.idle_bytes(), 4096);  // Only the page that it would go on from.
}

}  // namespace
}  // namespace stoker::test
