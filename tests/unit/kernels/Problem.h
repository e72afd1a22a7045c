//===- Problem.h - A contraction with random operands, and its plain twin -===//
#pragma once

#include "kernels/Contraction.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <random>
#include <vector>

namespace pliant::kernels {

inline constexpr int64_t kVectorBytes = PLIANT_VECTOR_BYTES;

/// Memory that touches an unreadable page at one end. Until written, it reads as NaN in any type.
class Fenced {
public:
  Fenced(int64_t bytes, bool fenceAtEnd)
      : page(getpagesize()), inner((bytes + page - 1) / page * page),
        mapping(static_cast<char *>(
            mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        begin(mapping + page + (fenceAtEnd ? inner - bytes : 0)) {
    mprotect(mapping + page, inner, PROT_READ | PROT_WRITE);
    std::memset(mapping + page, 0xff, inner);
  }
  Fenced(const Fenced &) = delete;
  Fenced &operator=(const Fenced &) = delete;
  ~Fenced() { munmap(mapping, inner + 2 * page); }

  [[nodiscard]] char *data() const { return begin; }

private:
  int64_t page, inner;
  char *mapping, *begin;
};

/// The ways in which the tests lay an operand out.
enum class Form : uint8_t {
  RowMajor,
  ColumnMajor,
  PageStrided,
  Spaced,
  Reversed,
  ReversedRows,
  ReversedColumns,
  RepeatedRow,
  RepeatedColumn,
  Computed,
  Packed,
};

struct Storage {
  Form form;
  Element element;
};

/// A batch of random matrices. Entries are multiples of 1/8, which every type holds exactly, unless
/// they are `inexact`, so that the order of a sum shows in its bits.
template <typename Sum>
class Matrices {
public:
  Matrices(Storage storage, int64_t batches, int64_t rows, int64_t columns, bool inexact,
           std::mt19937 &random)
      : storage(storage), rows(rows), columns(columns), strides(chooseStrides()), span(spanOf()),
        memory(batches * span * elementBytes(), random() % 2 == 0),
        values(batches * rows * columns) {
    if (storage.form == Form::Packed)
      std::memset(memory.data(), 0, batches * span * elementBytes());
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j) {
          set(batch, i, j, (static_cast<Sum>(random() % 33) - 16) / (inexact ? 7 : 8));
        }
      }
    }
  }

  [[nodiscard]] const Sum *row(int64_t batch, int64_t i) const {
    return values.data() + (batch * rows + i) * columns;
  }

  [[nodiscard]] char *locate(int64_t batch) const {
    int64_t first = std::max<int64_t>(0, -strides.row * (rows - 1)) +
                    std::max<int64_t>(0, -strides.column * (columns - 1));
    return memory.data() + (batch * span + first) * elementBytes();
  }

  void compute(const Block &block) const {
    ASSERT_TRUE(block.rows > 0 && block.row >= 0 && block.row + block.rows <= rows);
    ASSERT_TRUE(block.columns > 0 && block.column >= 0 && block.column + block.columns <= columns);
    for (int64_t i = 0; i < block.rows; ++i)
      std::copy_n(row(block.batch, block.row + i) + block.column, block.columns,
                  static_cast<Sum *>(block.data) + i * block.stride);
  }

  [[nodiscard]] Operand describe(decltype(Operand::locate) locator, BlockFunction computer) const {
    if (storage.form == Form::Computed)
      return {.layout = Layout::Computed, .compute = computer};
    if (storage.form == Form::Packed)
      return {.layout = Layout::Packed, .element = storage.element, .locate = locator};
    return {Layout::Strided, storage.element, locator, strides.row, strides.column};
  }

private:
  static constexpr int64_t kPanel = panelWidth(kVectorBytes, sizeof(Sum));

  struct Strides {
    int64_t row, column;
  };

  [[nodiscard]] Strides chooseStrides() const {
    switch (storage.form) {
    case Form::ColumnMajor:
      return {1, rows};
    case Form::PageStrided:
      return {(columns / 1024 + 1) * 1024, 1};
    case Form::Spaced:
      return {2 * columns + 3, 2};
    case Form::Reversed:
      return {-columns, -1};
    case Form::ReversedRows:
      return {-columns, 1};
    case Form::ReversedColumns:
      return {1, -rows};
    case Form::RepeatedRow:
      return {0, 1};
    case Form::RepeatedColumn:
      return {1, 0};
    default:
      return {columns, 1};
    }
  }

  /// The elements that one matrix takes up.
  [[nodiscard]] int64_t spanOf() const {
    if (rows == 0 || columns == 0)
      return 0;
    if (storage.form == Form::Packed)
      return (columns + kPanel - 1) / kPanel * rows * kPanel;
    return std::abs(strides.row) * (rows - 1) + std::abs(strides.column) * (columns - 1) + 1;
  }

  [[nodiscard]] int64_t offsetOf(int64_t i, int64_t j) const {
    if (storage.form == Form::Packed)
      return (j / kPanel * rows + i) * kPanel + j % kPanel;
    return i * strides.row + j * strides.column;
  }

  [[nodiscard]] int64_t elementBytes() const {
    return storage.element == Element::F16 || storage.element == Element::BF16 ? 2 : sizeof(Sum);
  }

  /// An entry that shares its memory with an earlier one keeps that one's value.
  void set(int64_t batch, int64_t i, int64_t j, Sum value) {
    if (i > 0 && strides.row == 0)
      value = row(batch, 0)[j];
    if (j > 0 && strides.column == 0)
      value = row(batch, i)[0];
    values[(batch * rows + i) * columns + j] = value;
    write(locate(batch) + offsetOf(i, j) * elementBytes(), value);
  }

  void write(char *address, Sum value) const {
    auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    uint16_t half = bits >> 16;
    // No value is subnormal, so an f16 is an f32 with a narrower exponent and fewer digits.
    if (storage.element == Element::F16 && value != 0)
      half = (half & 0x8000) | (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
    if (elementBytes() == 2)
      std::memcpy(address, &half, sizeof(half));
    else
      std::memcpy(address, &value, sizeof(value));
  }

  Storage storage;
  int64_t rows, columns;
  Strides strides;
  int64_t span;
  Fenced memory;
  std::vector<Sum> values;
};

struct Sizes {
  int64_t batches, m, n, k;
};

template <typename Sum>
class Problem {
public:
  Problem(Sizes sizes, Storage left, Storage right, std::mt19937 &random, bool inexact = false)
      : sizes(sizes), a(left, sizes.batches, sizes.m, sizes.k, inexact, random),
        b(right, sizes.batches, sizes.k, sizes.n, inexact, random) {}

  /// The triple loop.
  [[nodiscard]] std::vector<Sum> reference() const {
    std::vector<Sum> c(sizes.batches * sizes.m * sizes.n);
    for (int64_t batch = 0; batch < sizes.batches; ++batch) {
      for (int64_t i = 0; i < sizes.m; ++i) {
        Sum *sums = c.data() + (batch * sizes.m + i) * sizes.n;
        for (int64_t k = 0; k < sizes.k; ++k) {
          Sum left = a.row(batch, i)[k];
          const Sum *right = b.row(batch, k);
          for (int64_t j = 0; j < sizes.n; ++j)
            sums[j] += left * right[j];
        }
      }
    }
    return c;
  }

  /// Runs the kernels as they would run on `threads` threads, but one piece after another.
  std::vector<Sum> contract(int64_t threads) {
    abi::Services services{.parallel = runBackwards};
    abi::Call call{.services = &services, .threads = threads};
    Contraction contraction = start();
    (sizeof(Sum) == 4 ? pliant_contract_f32 : pliant_contract_f64)(&call, &contraction);
    return collect();
  }

  /// Runs the kernels on `step` rows at a time.
  std::vector<Sum> contractRows(int64_t step) {
    auto *run = sizeof(Sum) == 4 ? pliant_contract_rows_f32 : pliant_contract_rows_f64;
    Contraction contraction = start();
    int64_t rows = sizes.batches * sizes.m;
    for (int64_t row = 0; row < rows; row += step)
      run(&contraction, row, std::min(row + step, rows), workspace());
    return collect();
  }

private:
  static constexpr abi::Call kRunning{};

  static void *workspace() {
    static const Fenced kWorkspace(kWorkspaceBytes, /*fenceAtEnd=*/true);
    return kWorkspace.data();
  }

  static void runBackwards(abi::Call * /*call*/, abi::Task task, void *environment, int64_t count,
                           int64_t grain, int64_t scratchBytes) {
    ASSERT_LE(scratchBytes, kWorkspaceBytes);
    for (int64_t begin = (count - 1) / grain * grain; begin >= 0; begin -= grain)
      task(environment, begin, std::min(begin + grain, count), workspace());
  }

  template <Matrices<Sum> Problem::*Member>
  [[nodiscard]] Operand describe() const {
    auto locate = [](void *self, int64_t batch) -> const void * {
      return (static_cast<Problem *>(self)->*Member).locate(batch);
    };
    auto compute = [](void *self, const Block *block) {
      (static_cast<Problem *>(self)->*Member).compute(*block);
    };
    return (this->*Member).describe(locate, compute);
  }

  static const void *locateResult(void *self, int64_t batch) {
    const auto &problem = *static_cast<Problem *>(self);
    return problem.result.data() + batch * problem.sizes.m * problem.sizes.n;
  }

  Contraction start() {
    result.assign(sizes.batches * sizes.m * sizes.n, 0);
    finishes.assign(result.size(), 0);
    return {.batches = sizes.batches,
            .m = sizes.m,
            .n = sizes.n,
            .k = sizes.k,
            .a = describe<&Problem::a>(),
            .b = describe<&Problem::b>(),
            .c = {.locate = (sizes.m + sizes.n + sizes.k) % 2 ? locateResult : nullptr,
                  .rowStride = sizes.n},
            .finish = [](void *self,
                         const Block *block) { static_cast<Problem *>(self)->finish(*block); },
            .cycleBytes = (sizes.m + sizes.n + sizes.k) % 3 ? int64_t{1} << 40 : 0,
            .environment = this,
            .call = &kRunning};
  }

  void finish(const Block &block) {
    ASSERT_TRUE(block.batch >= 0 && block.batch < sizes.batches);
    ASSERT_TRUE(block.rows > 0 && block.row >= 0 && block.row + block.rows <= sizes.m);
    ASSERT_TRUE(block.columns > 0 && block.column >= 0 && block.column + block.columns <= sizes.n);
    for (int64_t i = 0; i < block.rows; ++i) {
      int64_t first = (block.batch * sizes.m + block.row + i) * sizes.n + block.column;
      for (int64_t j = 0; j < block.columns; ++j) {
        result[first + j] = static_cast<const Sum *>(block.data)[i * block.stride + j];
        ++finishes[first + j];
      }
    }
  }

  std::vector<Sum> collect() {
    EXPECT_EQ(finishes, std::vector<int>(finishes.size(), 1)) << "each sum is finished once";
    return std::move(result);
  }

  Sizes sizes;
  Matrices<Sum> a, b;
  std::vector<Sum> result;
  std::vector<int> finishes;
};

} // namespace pliant::kernels
