//===- Partition.h - Share a contraction among threads --------------------===//
// Threads share nothing but the factors, so no sum is ever split among them.
// Finer parts even out threads that run at different speeds, but each part reads
// its own rows of A and columns of B. The plan has the price of both.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Blocks.h"

namespace pliant::kernels {

inline double real(int64_t number) { return static_cast<double>(number); }

/// Of one product, in the unit of `Grain`.
inline double workOf(int64_t m, int64_t n, int64_t k, const Grain &grain) {
  return real(m + grain.readingWork) * real(n + grain.readingWork) * real(k + grain.epilogueWork);
}

/// How many pieces so much `work` is worth: one, or as many for each thread.
inline int64_t piecesFor(double work, const Grain &grain, int64_t threads) {
  if (threads == 1 || work < real(grain.leastSharedWork))
    return 1;
  double worthwhile = work / real(grain.leastPieceWork) / real(threads);
  auto forEach = static_cast<int64_t>(__builtin_fmin(worthwhile, real(grain.mostPiecesPerThread)));
  return threads * max(forEach, 1);
}

/// Even parts of one product, which are cut at multiples of `unit` columns.
struct Grid {
  [[nodiscard]] int64_t size() const { return down * across; }

  /// In row-major order, for a product of m x n.
  [[nodiscard]] Part at(int64_t index, int64_t batch, int64_t m, int64_t n) const {
    if (size() == 1)
      return {batch, 0, m, 0, n};
    int64_t i = index / across, j = index % across, units = ceilDiv(n, unit);
    int64_t row = m * i / down, rowEnd = m * (i + 1) / down;
    int64_t column = units * j / across * unit;
    int64_t columnEnd = min(units * (j + 1) / across * unit, n);
    return {batch, row, rowEnd - row, column, columnEnd - column};
  }

  int64_t down, across, unit;
};

/// Cuts each product of the batch into a grid of parts. A thread takes a *piece* of consecutive
/// parts at a time.
template <typename Op>
class Partition {
  using Sum = Op::Sum;

public:
  Partition(const Contraction &problem, int64_t blockRows, int64_t threads)
      : problem(problem), plan(*problem.plan), grid{1, 1, columnUnitOf<Sum>(plan.tile)} {
    double work = real(problem.batches) * workOf(problem.m, problem.n, problem.k, plan.grain);
    int64_t pieces = piecesFor(work, plan.grain, threads);
    if (problem.batches >= pieces)
      partsInPiece = problem.batches / pieces;
    else
      chooseGrid(ceilDiv(pieces, problem.batches), blockRows, threads);
  }

  [[nodiscard]] int64_t size() const { return problem.batches * grid.size(); }
  [[nodiscard]] int64_t pieceSize() const { return partsInPiece; }

  Part operator[](int64_t index) const {
    // A tiny product would notice the divisions.
    if (grid.size() == 1)
      return {index, 0, problem.m, 0, problem.n};
    return grid.at(index % grid.size(), index / grid.size(), problem.m, problem.n);
  }

private:
  /// When a thread ends, in multiply-adds for each k, with reading the factors priced in that unit.
  [[nodiscard]] double timeOf(const Grid &trial, int64_t threads) const {
    const int64_t rows = ceilDiv(problem.m, trial.down), down = problem.batches * trial.down;
    const int64_t columns =
        min(ceilDiv(ceilDiv(problem.n, trial.unit), trial.across) * trial.unit, problem.n);
    const double lateness = real(plan.grain.latenessPercent) / 100;
    const double parts = real(ceilDiv(down * trial.across, threads)) + lateness;
    // A thread makes its rows ready once for all their parts, if they fit.
    const bool rowsStay =
        rows * problem.k / Op::kTerms * kBytes<typename Op::Step> <= plan.cache.aBytes;
    const double readings = rowsStay ? real(ceilDiv(down, threads)) + lateness : parts;
    return parts * real(rows + plan.costs.b) * real(columns + plan.costs.cachedA) +
           readings * real(rows * (plan.costs.a - plan.costs.cachedA));
  }

  /// Of the grids with at most `mostParts`, takes the one that ends soonest. Parts that are higher
  /// than a block would save nothing.
  void chooseGrid(int64_t mostParts, int64_t blockRows, int64_t threads) {
    double best = __builtin_inf();
    auto consider = [&](const Grid &trial) {
      if (const double time = timeOf(trial, threads); time < best) {
        best = time;
        grid = trial;
      }
    };
    const int64_t leastDown = min(ceilDiv(problem.m, blockRows), mostParts);
    const int64_t units = ceilDiv(problem.n, grid.unit);
    // Steps that grow keep the search short on many threads.
    for (int64_t down = leastDown; down <= min(mostParts, problem.m); down += 1 + down / 8) {
      for (int64_t across = min(mostParts / down, units); across > 0; across /= 2)
        consider({down, across, grid.unit});
      // Halving may step over the grid that has one part for each thread.
      consider({down, min(ceilDiv(threads, problem.batches * down), units), grid.unit});
    }
  }

  const Contraction &problem;
  const Plan &plan;
  Grid grid;
  int64_t partsInPiece = 1;
};

} // namespace pliant::kernels
