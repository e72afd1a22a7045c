//===- AttentionTest.cpp - The attention kernel against plain loops -------===//
// Built once for each instruction set. Keys, values and the workspace end at fences.
//===----------------------------------------------------------------------===//
#include "kernels/Attention.h"

#include "tests/unit/kernels/Problem.h"

#include <cmath>
#include <numeric>

namespace pliant::kernels {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

struct Shape {
  int64_t rows, keys, features, columns;
  /// A row sees so many keys, up to its own.
  int64_t window;
};

/// Two sequences. The window is one bound that `narrow` knows, and one that only logits show.
class Heads {
public:
  Heads(Shape shape, Storage storage, std::mt19937 &random)
      : shape(shape),
        q({Form::Computed, Encoding::F32}, 2, shape.rows, shape.features, false, random),
        k(storage, 2, shape.keys, shape.features, false, random),
        v(storage, 2, shape.keys, shape.columns, false, random), encoding(storage.encoding) {}

  [[nodiscard]] std::vector<double> reference() const {
    std::vector<double> averages;
    for (int64_t batch = 0; batch < 2; ++batch)
      for (int64_t i = 0; i < shape.rows; ++i) {
        std::vector<double> sums(shape.columns);
        double total = 0;
        for (int64_t j = 0; j < shape.keys; ++j) {
          const float *query = q.row(batch, i);
          const float score =
              std::inner_product(query, query + shape.features, k.row(batch, j), 0.F);
          const double weight = std::exp(static_cast<double>(logit(i, j, score)));
          total += weight;
          for (int64_t c = 0; c < shape.columns; ++c)
            sums[c] += weight * v.row(batch, j)[c];
        }
        for (double sum : sums)
          averages.push_back(total == 0 ? 0 : sum / total);
      }
    return averages;
  }

  std::vector<float> attend(int64_t threads) {
    result.assign(2 * shape.rows * shape.columns, NAN);
    const AttentionPlan plan{.bandRows = 24,
                             .blockRows = 96,
                             .blockKeys = 128,
                             .mostStreamingRows = 16,
                             .mostParts = 6,
                             .leastPieceWork = 1000,
                             .scoresPerItem = 1,
                             .keys = encoding,
                             .values = encoding,
                             .hasMask = 1,
                             .isZeroIfMasked = 1};
    const abi::Services services{
        .allocate = allocate, .release = release, .parallel = runBackwards};
    abi::Call call{.services = &services, .threads = threads};
    const Attention problem{.plan = &plan,
                            .batches = 2,
                            .rows = shape.rows,
                            .keys = shape.keys,
                            .features = shape.features,
                            .columns = shape.columns,
                            .queries = q.describe<factor<&Heads::q>>().compute,
                            .k = k.describe<factor<&Heads::k>>(),
                            .v = v.describe<factor<&Heads::v>>(),
                            .logits = forEachEntry<&Heads::makeLogit>,
                            .narrow = narrow,
                            .epilogue = forEachEntry<&Heads::keep>,
                            .environment = this,
                            .call = &call};
    pliant_attend(&problem);
    return result;
  }

private:
  [[nodiscard]] int64_t ownKeyOf(int64_t row) const { return row + shape.keys - shape.rows; }
  [[nodiscard]] float logit(int64_t row, int64_t key, float score) const {
    const int64_t back = ownKeyOf(row) - key;
    return back >= 0 && back < shape.window ? score / 4 : kMinusInfinity;
  }

  void makeLogit(int64_t /*batch*/, int64_t row, int64_t key, float &entry) {
    entry = logit(row, key, entry);
  }
  void keep(int64_t batch, int64_t row, int64_t column, float &entry) {
    result[(batch * shape.rows + row) * shape.columns + column] = entry;
  }

  template <auto Visit>
  static void forEachEntry(void *self, const Block *block) {
    for (int64_t i = 0; i < block->rows; ++i)
      for (int64_t j = 0; j < block->columns; ++j)
        (static_cast<Heads *>(self)->*Visit)(
            block->batch, block->row + i, block->column + j,
            static_cast<float *>(block->data)[i * block->stride + j]);
  }

  static void narrow(void *self, Block *block) {
    block->columns = static_cast<Heads *>(self)->ownKeyOf(block->row + block->rows);
  }

  template <auto Member>
  static const Matrices<float> &factor(void *self) {
    return static_cast<Heads *>(self)->*Member;
  }

  static void *allocate(abi::Call * /*call*/, const int64_t *sizes, int64_t rank, int64_t bytes,
                        abi::Use /*use*/, const char * /*origin*/) {
    return operator new(std::accumulate(sizes, sizes + rank, bytes, std::multiplies()));
  }
  static void release(abi::Call * /*call*/, void *buffer) { operator delete(buffer); }
  static void runBackwards(abi::Call * /*call*/, abi::Task task, void *environment, int64_t count,
                           int64_t grain, int64_t scratchBytes) {
    const Fenced workspace(scratchBytes, /*fenceAtEnd=*/true);
    for (int64_t begin = (count - 1) / grain * grain; begin >= 0; begin -= grain)
      task(environment, begin, std::min(begin + grain, count), workspace.data());
  }

  Shape shape;
  Matrices<float> q, k, v;
  Encoding encoding;
  std::vector<float> result;
};

class AttentionKernel : public KernelTest {
protected:
  void check(Shape shape) {
    const Form form = pick(std::array{Form::RowMajor, Form::ColumnMajor, Form::Computed}, random);
    const Encoding stored = pick(std::array{Encoding::F32, Encoding::F16, Encoding::BF16}, random);
    SCOPED_TRACE(testing::Message() << shape.rows << " rows, " << shape.keys << " keys of "
                                    << shape.features << " and " << shape.columns << ", window "
                                    << shape.window << ", form " << static_cast<int>(form));
    Heads heads(shape, {form, form == Form::Computed ? Encoding::F32 : stored}, random);
    const std::vector<double> wanted = heads.reference();
    const std::vector<float> got = heads.attend(1);
    for (size_t i = 0; i < wanted.size(); ++i)
      ASSERT_NEAR(got[i], wanted[i], 2e-6) << i;
    ASSERT_EQ(heads.attend(7), got);
  }
};

TEST_F(AttentionKernel, EveryHeightAndWidth) {
  for (int64_t rows = 1; rows <= 30; ++rows)
    for (int64_t columns : {1, 16, 33, 64, 150})
      check({rows, rows * 9, pick(std::array{1, 20, 32, 64, 77}, random), columns, 1000});
}

TEST_F(AttentionKernel, WindowsOverManyBlocks) {
  for (int64_t rows : {1, 5, 20, 130})
    for (int64_t keys : {0, 1, 129, 700, 4300})
      for (int64_t window : {1, 70, 3000})
        check({rows, keys, 16, 8, window});
}

} // namespace
} // namespace pliant::kernels
