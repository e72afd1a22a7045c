//===- Vector.h - The instruction set, and vectors of its width -----------===//
// Each build of the kernels defines PLIANT_INSTRUCTION_SET, and is otherwise the
// same source.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Table.h"

namespace pliant::kernels {

inline constexpr InstructionSet kInstructionSet = InstructionSet::PLIANT_INSTRUCTION_SET;
inline constexpr RegisterFile kRegisters = registersOf(kInstructionSet);

constexpr int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t max(int64_t a, int64_t b) { return a < b ? b : a; }
/// A tiny product would spend a third of its time in divisions, of which most are trivial.
constexpr int64_t ceilDiv(int64_t a, int64_t b) {
  if (!__builtin_constant_p(b) && (b == 1 || a <= b))
    return b == 1 ? a : a > 0;
  return (a + b - 1) / b;
}
constexpr int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }
constexpr int64_t roundDown(int64_t a, int64_t b) { return a / b * b; }

// The type that stores each encoding has its name.
using F16 = _Float16;
/// The upper half of an f32.
using BF16 = uint16_t;
using F32 = float;
using F64 = double;
using I8 = int8_t;
using U8 = uint8_t;
using I32 = int32_t;
/// These stand for codes together with their surveys or their scales.
struct SurveyedI8;
struct ScaledI8;
template <int Bits>
struct Scaled;
using ScaledU4 = Scaled<4>;
using ScaledU8 = Scaled<8>;

template <typename T>
inline constexpr bool kIsFloat = __is_floating_point(T) || __is_same(T, F16) || __is_same(T, BF16);
template <typename T>
inline constexpr int64_t kBytes = sizeof(T);
template <typename Sum>
inline constexpr TileShape kShape(kInstructionSet, kBytes<Sum>);
template <typename Sum>
inline constexpr int kLanes = kShape<Sum>.lanes;
template <typename Sum>
inline constexpr int64_t kPanelWidth = kShape<Sum>.panelWidth;
template <typename Sum>
inline constexpr int64_t kStripWidth = stripWidth(kBytes<Sum>);

// These count registers, and so are the same for every type of sums.
inline constexpr int kPanelVectors = kShape<F32>.panelVectors;
inline constexpr int kStripVectors = kStripWidth<F32> / kLanes<F32>;
inline constexpr int kPanelStrips = kPanelVectors / kStripVectors;
inline constexpr int kOuterRows = kShape<F32>.outerRows;
inline constexpr int kDotRows = kShape<F32>.dotRows, kDotColumns = TileShape::kDotColumns;
static_assert(kPanelStrips * kStripWidth<F32> == kPanelWidth<F32>, "a panel is whole strips");

template <typename T, int Lanes>
using VectorOf [[clang::ext_vector_type(Lanes)]] = T;
/// One register of sums.
template <typename Sum>
using Vector = VectorOf<Sum, kLanes<Sum>>;

/// One register of a narrower type.
template <typename T>
using Register = VectorOf<T, kRegisters.vectorBytes / kBytes<T>>;
using Words = Vector<I32>;

/// The same bits, in lanes of `T`.
template <typename T, typename V>
Register<T> as(V vector) {
  return __builtin_bit_cast(Register<T>, vector);
}

/// Decodes one entry for each lane.
template <typename Sum, typename T>
Vector<Sum> widen(VectorOf<T, kLanes<Sum>> stored) {
  if constexpr (__is_same(T, BF16)) {
    auto bits = __builtin_convertvector(stored, VectorOf<uint32_t, kLanes<Sum>>);
    return __builtin_bit_cast(Vector<Sum>, bits << 16);
  } else {
    return __builtin_convertvector(stored, Vector<Sum>);
  }
}

template <typename Sum, typename T>
Vector<Sum> load(const T *source) {
  VectorOf<T, kLanes<Sum>> stored;
  __builtin_memcpy(&stored, source, sizeof(stored));
  return widen<Sum, T>(stored);
}

template <typename Sum>
VectorOf<bool, kLanes<Sum>> maskOfFirst(int64_t count) {
  VectorOf<int, kLanes<Sum>> lanes;
  for (int lane = 0; lane < kLanes<Sum>; ++lane)
    lanes[lane] = lane;
  return __builtin_convertvector(lanes < static_cast<int>(count), VectorOf<bool, kLanes<Sum>>);
}

/// Loads at most `count` entries, followed by zeros. Touches no memory past them.
template <typename Sum, typename T>
Vector<Sum> loadFirst(const T *source, int64_t count) {
  return widen<Sum, T>(
      __builtin_masked_load(maskOfFirst<Sum>(count), source, VectorOf<T, kLanes<Sum>>{}));
}

template <typename Sum>
void storeFirst(Sum *destination, Vector<Sum> vector, int64_t count) {
  __builtin_masked_store(maskOfFirst<Sum>(count), vector, destination);
}

template <typename Sum, typename V>
void store(Sum *destination, V vector) {
  __builtin_memcpy(destination, &vector, sizeof(vector));
}

/// Requests a line for the second-level cache, which has more requests in flight than the first.
inline void prefetch(const void *address) {
  __builtin_prefetch(address, /*write=*/0, /*locality=*/2);
}

/// Keeps later loads below the instruction that makes `vector`. Without it, the compiler moves them
/// up and then spills a tile that fills all 16 registers, which halves its speed.
template <typename V>
void pin([[maybe_unused]] V &vector) {
  if constexpr (kRegisters.count == 16)
    asm volatile("" : "+x"(vector) : : "memory");
}

/// Leaves the registers to other values than those at `address`.
[[gnu::always_inline]] inline void keepInMemory(const void *address) {
  asm volatile("" : : "r"(address) : "memory");
}

/// Makes the compiler advance `pointer` by additions. In an unrolled loop it would multiply for
/// each trip, which takes a tenth of a tile's time on Intel's cores. Or it would load several rows
/// of one strip at once, and spill the sums.
template <typename T>
void hideOrigin(T *&pointer) {
  asm("" : "+r"(pointer));
}

template <typename Int, Int... Values>
struct Sequence {};
/// The sequence 0, 1, ... `Count` - 1.
template <int Count>
using Iota = __make_integer_seq<Sequence, int, Count>;

/// Trades the odd groups of `Group` lanes in `a` for the even groups in `b`. With groups of one:
///   a0 a1 a2 a3, b0 b1 b2 b3   =>   a0 b0 a2 b2, a1 b1 a3 b3
template <int Group, typename V>
void tradeLanes(V &a, V &b) {
  constexpr int kCount = __builtin_vectorelements(V);
  [&]<int... Lane>(Sequence<int, Lane...>) {
    V even = __builtin_shufflevector(a, b, ((Lane & Group) != 0 ? kCount + Lane - Group : Lane)...);
    b = __builtin_shufflevector(a, b, ((Lane & Group) != 0 ? kCount + Lane : Lane + Group)...);
    a = even;
  }(Iota<kCount>{});
}

} // namespace pliant::kernels
