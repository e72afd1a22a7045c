//===- Partition.h - Share a contraction among threads --------------------===//
// Threads share nothing but the factors, so no sum is ever split among them.
// Finer parts even out threads that run at different speeds, but each part reads
// its own rows of A and columns of B. The plan has the price of both.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Blocks.h"

namespace pliant::kernels {

/// Cuts each product of the batch into a grid of parts. A thread takes a *piece* of consecutive
/// parts at a time.
template <typename Op>
class Partition {
  using Sum = Op::Sum;

public:
  Partition(const Contraction &problem, int64_t blockRows, int64_t threads)
      : problem(problem), plan(*problem.plan), panels(ceilDiv(problem.n, kPanelWidth<Sum>)) {
    if (threads == 1 || work() < real(plan.grain.leastSharedWork)) {
      partsInPiece = size();
      return;
    }
    double worthwhile = work() / real(plan.grain.leastPieceWork) / real(threads);
    auto piecesPerThread =
        static_cast<int64_t>(__builtin_fmin(worthwhile, real(plan.grain.mostPiecesPerThread)));
    int64_t pieces = threads * max(piecesPerThread, 1);
    if (problem.batches >= pieces)
      partsInPiece = problem.batches / pieces;
    else
      chooseGrid(ceilDiv(pieces, problem.batches), blockRows, threads);
  }

  [[nodiscard]] int64_t size() const { return problem.batches * rowParts * columnParts; }
  [[nodiscard]] int64_t pieceSize() const { return partsInPiece; }

  Part operator[](int64_t index) const {
    if (rowParts * columnParts == 1)
      return {index, 0, problem.m, 0, problem.n};
    int64_t j = index % columnParts;
    int64_t i = index / columnParts % rowParts;
    int64_t row = problem.m * i / rowParts;
    int64_t rowEnd = problem.m * (i + 1) / rowParts;
    int64_t column = panels * j / columnParts * kPanelWidth<Sum>;
    int64_t columnEnd = min(panels * (j + 1) / columnParts * kPanelWidth<Sum>, problem.n);
    return {index / columnParts / rowParts, row, rowEnd - row, column, columnEnd - column};
  }

private:
  static double real(int64_t number) { return static_cast<double>(number); }

  [[nodiscard]] double work() const {
    const Grain &grain = plan.grain;
    return real(problem.batches) * real(problem.m + grain.readingWork) *
           real(problem.n + grain.readingWork) * real(problem.k + grain.epilogueWork);
  }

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
          rowParts = down;
          columnParts = across;
        }
      }
    }
  }

  const Contraction &problem;
  const Plan &plan;
  int64_t panels;
  int64_t rowParts = 1, columnParts = 1, partsInPiece = 1;
};

} // namespace pliant::kernels
