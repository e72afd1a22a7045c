//===- Groups.h - Share the groups of a contraction among threads ---------===//
// Groups differ in height, so each is cut into as many parts as its share of the work
// is worth. The parts of all groups are numbered in one sequence, for one parallel
// region. A group's plan goes by its own height, however it is cut.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Partition.h"

namespace pliant::kernels {

/// The groups of a contraction with picks, from one row on.
template <typename Sum>
class Groups {
public:
  Groups(const Contraction &problem, int64_t position) : problem(problem) {
    for (; count < kMostGroups && position < problem.batches * problem.m; ++count) {
      const int64_t rows = heightAt(position);
      groups[count] = {position, rows, problem.picks.planFor(problem.environment, rows), {}, 0};
      position += rows;
    }
    cutIntoParts();
  }

  /// The position after the last group.
  [[nodiscard]] int64_t end() const { return groups[count - 1].position + groups[count - 1].rows; }
  [[nodiscard]] int64_t size() const { return parts; }
  [[nodiscard]] int64_t pieceSize() const { return partsInPiece; }

  /// Calls `visit` with the group of part `index`, as a product of its own, and with that part.
  void visitPart(int64_t index, auto visit) const {
    const Group *group = groups;
    for (int64_t left = count; left > 1; left -= left / 2)
      group += group[left / 2].firstPart <= index ? left / 2 : 0;
    Contraction product = problem;
    product.plan = group->plan;
    product.m = group->rows;
    visit(product, group->grid.at(index - group->firstPart, group->position, product.m, product.n));
  }

private:
  /// They are on the stack. Sorted rows have no more groups than a model has experts.
  static constexpr int64_t kMostGroups = 512;

  struct Group {
    int64_t position, rows;
    const Plan *plan;
    Grid grid;
    int64_t firstPart;
  };

  [[nodiscard]] int64_t heightAt(int64_t position) const {
    const int64_t pick = problem.picks.at(problem.environment, position);
    const int64_t most = problem.m - position % problem.m;
    int64_t rows = 1;
    while (rows < most && problem.picks.at(problem.environment, position + rows) == pick)
      ++rows;
    return rows;
  }

  [[nodiscard]] double workIn(const Group &group) const {
    return workOf(group.rows, problem.n, problem.k, group.plan->grain);
  }

  /// Each block of rows reads B anyway. Further cuts go between columns, and so read no more of it.
  void cutIntoParts() {
    double work = 0;
    for (int64_t i = 0; i < count; ++i)
      work += workIn(groups[i]);
    const int64_t pieces = piecesFor(work, groups[0].plan->grain, problem.call->threads);
    for (Group *group = groups; group < groups + count; ++group) {
      const double share = real(pieces) * workIn(*group) / work;
      const int64_t wanted = max(static_cast<int64_t>(__builtin_round(share)), 1);
      const int64_t down = min(ceilDiv(group->rows, group->plan->blockRows), wanted);
      const int64_t unit = columnUnitOf<Sum>(group->plan->tile);
      group->grid = {down, min(ceilDiv(wanted, down), ceilDiv(problem.n, unit)), unit};
      group->firstPart = parts;
      parts += group->grid.size();
    }
    partsInPiece = max(parts / pieces, 1);
  }

  const Contraction &problem;
  int64_t count = 0, parts = 0, partsInPiece = 1;
  Group groups[kMostGroups];
};

} // namespace pliant::kernels
