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

/// Even parts of one product, which are whole panels wide.
template <typename Sum>
struct Grid {
  [[nodiscard]] int64_t size() const { return down * across; }

  /// In row-major order, for a product of m x n.
  [[nodiscard]] Part at(int64_t index, int64_t batch, int64_t m, int64_t n) const {
    if (size() == 1)
      return {batch, 0, m, 0, n};
    int64_t i = index / across, j = index % across, panels = ceilDiv(n, kPanelWidth<Sum>);
    int64_t row = m * i / down, rowEnd = m * (i + 1) / down;
    int64_t column = panels * j / across * kPanelWidth<Sum>;
    int64_t columnEnd = min(panels * (j + 1) / across * kPanelWidth<Sum>, n);
    return {batch, row, rowEnd - row, column, columnEnd - column};
  }

  int64_t down, across;
};

/// Cuts each product of the batch into a grid of parts. A thread takes a *piece* of consecutive
/// parts at a time.
template <typename Op>
class Partition {
  using Sum = Op::Sum;

public:
  Partition(const Contraction &problem, int64_t blockRows, int64_t threads)
      : problem(problem), plan(*problem.plan), panels(ceilDiv(problem.n, kPanelWidth<Sum>)) {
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
    return grid.at(index % grid.size(), index / grid.size(), problem.m, problem.n);
  }

private:
  /// The multiply-adds of a part for each k, with reading its factors priced in the same unit.
  [[nodiscard]] double costOfPart(int64_t rows, int64_t columns) const {
    bool rowsStayCached =
        rows * problem.k / Op::kTerms * kBytes<typename Op::Step> <= plan.cache.aBytes;
    return real(rows + plan.costs.b) *
           real(columns + (rowsStayCached ? plan.costs.cachedA : plan.costs.a));
  }

  /// Of the grids with at most `mostParts`, takes the one that ends soonest. Parts that are higher
  /// than a block would save nothing.
  void chooseGrid(int64_t mostParts, int64_t blockRows, int64_t threads) {
    double lateness = real(plan.grain.latenessPercent) / 100, best = __builtin_inf();
    int64_t leastDown = min(ceilDiv(problem.m, blockRows), mostParts);
    // Steps that grow keep the search short on many threads.
    for (int64_t down = leastDown; down <= min(mostParts, problem.m); down += 1 + down / 8) {
      for (int64_t across = min(mostParts / down, panels); across > 0; across /= 2) {
        int64_t columns = min(ceilDiv(panels, across) * kPanelWidth<Sum>, problem.n);
        int64_t rounds = ceilDiv(problem.batches * down * across, threads);
        double time = (real(rounds) + lateness) * costOfPart(ceilDiv(problem.m, down), columns);
        if (time < best) {
          best = time;
          grid = {down, across};
        }
      }
    }
  }

  const Contraction &problem;
  const Plan &plan;
  int64_t panels;
  Grid<Sum> grid{1, 1};
  int64_t partsInPiece = 1;
};

} // namespace pliant::kernels
