//===- Matrices.h - Random factors, in every layout and encoding ----------===//
#pragma once

#include "kernels/Contraction.h"
#include "kernels/Table.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <random>
#include <vector>

namespace pliant::kernels {

inline constexpr InstructionSet kInstructionSet = InstructionSet::PLIANT_INSTRUCTION_SET;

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

/// The ways in which the tests lay a factor out.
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

inline bool hasContiguousRows(Form form) {
  return form == Form::RowMajor || form == Form::PageStrided || form == Form::ReversedRows ||
         form == Form::RepeatedRow;
}

inline bool hasContiguousColumns(Form form) {
  return form == Form::ColumnMajor || form == Form::ReversedColumns || form == Form::RepeatedColumn;
}

struct Storage {
  Form form;
  Encoding encoding;
};

/// Writes `value`, which `encoding` holds exactly. If that has 32 bits or more, it is `T`.
template <typename T>
void encode(T value, Encoding encoding, char *address) {
  auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  uint16_t half = bits >> 16;
  // No value is subnormal, so an f16 is an f32 with a narrower exponent and fewer digits.
  if (encoding == Encoding::F16 && value != 0)
    half = (half & 0x8000) | (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
  if (bytesOf(encoding) == 1)
    *address = static_cast<char>(static_cast<int>(value));
  else if (bytesOf(encoding) == 2)
    std::memcpy(address, &half, sizeof(half));
  else
    std::memcpy(address, &value, sizeof(value));
}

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

  /// `Find` makes this object of a contraction's environment.
  template <auto Find>
  [[nodiscard]] Factor describe() const {
    auto locator = [](void *self, int64_t batch) -> void * { return Find(self).locate(batch); };
    if (storage.form == Form::Computed)
      return {.compute = [](void *self, const Block *block) { Find(self).compute(*block); }};
    if (storage.form == Form::Packed)
      return {.locate = locator};
    return {.locate = locator, .rowStride = strides.row, .columnStride = strides.column};
  }

private:
  static constexpr int64_t kStrip = stripWidth(sizeof(Sum));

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
      return (columns + kStrip - 1) / kStrip * rows * kStrip;
    return std::abs(strides.row) * (rows - 1) + std::abs(strides.column) * (columns - 1) + 1;
  }

  [[nodiscard]] int64_t offsetOf(int64_t i, int64_t j) const {
    if (storage.form == Form::Packed)
      return (j / kStrip * rows + i) * kStrip + j % kStrip;
    return i * strides.row + j * strides.column;
  }

  [[nodiscard]] int64_t elementBytes() const { return bytesOf(storage.encoding); }

  /// An entry that shares its memory with an earlier one keeps that one's value.
  void set(int64_t batch, int64_t i, int64_t j, Sum value) {
    if (i > 0 && strides.row == 0)
      value = row(batch, 0)[j];
    if (j > 0 && strides.column == 0)
      value = row(batch, i)[0];
    values[(batch * rows + i) * columns + j] = value;
    encode(value, storage.encoding, locate(batch) + offsetOf(i, j) * elementBytes());
  }

  Storage storage;
  int64_t rows, columns;
  Strides strides;
  int64_t span;
  Fenced memory;
  std::vector<Sum> values;
};

} // namespace pliant::kernels
