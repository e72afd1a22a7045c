//===- ByteFactors.h - The factors of an exact product of bytes -----------===//
// Four terms make a word, and the loops and tiles take words as they take floats.
// B is always packed, and padded with zeros, so whatever fills up the last word of
// a row of A does no harm.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Factors.h"

namespace pliant::kernels {

/// In place, k is a whole number of words, and so is the stride of the rows.
template <typename Op, typename T>
  requires(__is_same(typename Op::Sum, I32))
class LeftFactor<Op, T> {
public:
  LeftFactor(const Contraction &problem, const Part &part, I32 *space)
      : stored(locate<T>(problem, problem.a, problem.plan->a, part.batch)), problem(problem),
        part(part), space(space) {}

  [[nodiscard]] Rows<const I32> prepare(int64_t k, int64_t depth) const {
    const int64_t first = k * Op::kTerms;
    if (problem.plan->a == Access::InPlace)
      return {reinterpret_cast<const I32 *>(stored.from(part.row, first).data),
              stored.rowStride / Op::kTerms};
    const int64_t stride = Blocks<Op>::strideOfRows(depth);
    const int64_t terms = min(depth * Op::kTerms, problem.k - first);
    Block wanted{part.batch, part.row, part.rows, first, terms, space, stride * Op::kTerms};
    problem.a.compute(problem.environment, &wanted);
    return {space, stride};
  }

  const Matrix<T> stored;

private:
  const Contraction &problem;
  const Part &part;
  I32 *space;
};

/// The words of one packed matrix of the batch.
class PackedWords {
public:
  PackedWords(const Contraction &problem, int64_t batch, int64_t bits)
      : words(locate<I32>(problem, problem.b, Access::InPlace, batch).data),
        stripRows(ceilDiv(problem.k, termsPerWord(bits))) {}

  [[nodiscard]] Panel<I32> panelAt(int64_t row, int64_t column) const {
    const I32 *strip = words + column * stripRows;
    return Panel<I32>{{strip, kStripWidth<I32>, 1}, stripRows, stripRows}.below(row);
  }

  /// The rows of a panel that hold so many steps of bytes.
  static int64_t rowsIn(int64_t steps) { return steps; }

private:
  const I32 *words;
  int64_t stripRows;
};

template <typename Op>
class RightFactor<Op, I8> : public PackedWords {
public:
  RightFactor(const Contraction &problem, int64_t batch) : PackedWords(problem, batch, 8) {}

  /// Calls `visit` with the panel at (k, column). If it is `shared` by many rows, it may be worth
  /// preparing, in `space`.
  void visitPanel(int64_t k, int64_t /*depth*/, int64_t column, int64_t /*columns*/,
                  bool /*shared*/, I32 * /*space*/, auto visit) const {
    visit(panelAt(k, column));
  }
};

} // namespace pliant::kernels
