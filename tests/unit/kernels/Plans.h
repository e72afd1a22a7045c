//===- Plans.h - Every way in which a contraction may be planned ----------===//
// The compiler picks the fastest, but the kernels must be right with any.
//===----------------------------------------------------------------------===//
#pragma once

#include "tests/unit/kernels/Matrices.h"

#include <array>

namespace pliant::kernels {

struct Sizes {
  int64_t batches, m, n, k;
};

template <typename Values>
auto pick(const Values &values, std::mt19937 &random) {
  return values[random() % values.size()];
}

/// Draws all that does not depend on the factors. Half the plans have blocks so small that small
/// products meet all their edges.
inline Plan randomLimits(std::mt19937 &random) {
  Plan plan{.tile = Tile::Outer,
            .epilogue = static_cast<Epilogue>(random() % 3),
            .blockRows = 72,
            .blockDepth = 192,
            .run = 512,
            .runsPerCarry = 64,
            .widenAboveRows = pick(std::array{0, 0, 6}, random),
            .prefetch = static_cast<Prefetch>(random() % 4),
            .warmThreads = pick(std::array{2, 1000}, random),
            .cache = {3 << 17, 1 << 18, 3 << 17, 16 << 10, 256},
            .grain = {2000, 8000, 16, 40, 8, 8},
            .costs = {8, 1, 6}};
  if (random() % 2 == 0) {
    plan.blockRows = pick(std::array{7, 20}, random);
    plan.blockDepth = pick(std::array{16, 64}, random);
    plan.run = pick(std::array{16, 24, 512}, random);
    plan.runsPerCarry = pick(std::array{2, 64}, random);
    plan.cache = {8 << 10, 32 << 10, 32 << 10, 2 << 10, 64};
  }
  return plan;
}

/// One for each tile and each access to B that Plan.h allows.
inline std::vector<Plan> plansFor(Sizes sizes, Storage a, Storage b, Encoding sums,
                                  std::mt19937 &random) {
  const bool isPacked = b.form == Form::Packed;
  const bool aIsReady = hasContiguousRows(a.form) && a.encoding == sums;
  std::vector<Plan> plans;
  auto add = [&](Tile tile, Access access) -> Plan & {
    Plan &plan = plans.emplace_back(randomLimits(random));
    plan.tile = tile;
    plan.a = aIsReady && random() % 4 != 0 ? Access::InPlace : Access::Copied;
    if (a.form == Form::Computed)
      plan.a = Access::Computed;
    plan.b = access;
    plan.isPacked = isPacked;
    if (tile != Tile::Outer)
      plan.widenAboveRows = 0;
    return plan;
  };
  auto addInPlace = [&](Tile tile) {
    add(tile, Access::InPlace);
    if (!aIsReady || sizes.k == 0 || sizes.n % TileShape(kInstructionSet, bytesOf(sums)).lanes != 0)
      return;
    Plan &plan = add(tile, Access::InPlace);
    plan.a = Access::InPlace;
    plan.epilogue = pick(std::array{Epilogue::None, Epilogue::InPlace}, random);
    plan.blockRows = plan.blockDepth = 0;
  };

  if (b.form == Form::Computed) {
    add(Tile::Outer, Access::Computed);
    return plans;
  }
  add(Tile::Outer, Access::Copied);
  if (isPacked || hasContiguousRows(b.form))
    addInPlace(Tile::Outer);
  if (aIsReady && hasContiguousRows(b.form) && !isPacked && b.encoding == sums && sizes.k > 0) {
    Plan &plan = add(Tile::Flat, Access::InPlace);
    plan.a = Access::InPlace;
    plan.epilogue = pick(std::array{Epilogue::None, Epilogue::InPlace}, random);
  }
  if (isPacked && sizes.m == 1)
    addInPlace(Tile::Row);
  if (!isPacked || sizes.n <= stripWidth(bytesOf(sums)))
    add(Tile::Dot, Access::Copied);
  if (hasContiguousColumns(b.form))
    add(Tile::Dot, Access::InPlace);
  return plans;
}

} // namespace pliant::kernels
