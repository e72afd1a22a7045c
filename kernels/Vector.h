//===- Vector.h - The instruction set, and vectors of its width -----------===//
// All that differs between the builds of the kernels is the `Machine` below.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Contraction.h"

namespace pliant::kernels {

struct Machine {
  int64_t vectorBytes;
  int registers;
  /// The smallest second-level cache among the common processors with this instruction set.
  int64_t cacheBytes;
};

#if defined(__AVX512F__) || defined(PLIANT_AVX512_SHAPES)
inline constexpr Machine kMachine{.vectorBytes = 64, .registers = 32, .cacheBytes = 1 << 20};
#elif defined(__AVX2__)
inline constexpr Machine kMachine{.vectorBytes = 32, .registers = 16, .cacheBytes = 1 << 19};
#elif defined(__ARM_NEON)
inline constexpr Machine kMachine{.vectorBytes = 16, .registers = 32, .cacheBytes = 1 << 19};
#else
#error "The tile kernels need AVX2, AVX-512 or NEON"
#endif

inline constexpr int64_t kLineBytes = 64, kPageBytes = 4096;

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

using Float16 = _Float16;
/// The upper half of a float.
using BFloat16 = uint16_t;

template <typename T>
inline constexpr int64_t kBytes = sizeof(T);
template <typename Sum>
inline constexpr int kLanes = kMachine.vectorBytes / kBytes<Sum>;

template <typename T, int Lanes>
using VectorOf [[clang::ext_vector_type(Lanes)]] = T;
/// One register of sums.
template <typename Sum>
using Vector = VectorOf<Sum, kLanes<Sum>>;

constexpr int64_t bytesOf(Element element) {
  if (element == Element::F64)
    return 8;
  return element == Element::F32 ? 4 : 2;
}

/// Calls `visit.operator()<T>()` with the type that stores `element`.
template <typename Sum, typename Visitor>
auto withStoredType(Element element, Visitor visit) {
  if constexpr (__is_same(Sum, float)) {
    if (element == Element::F16)
      return visit.template operator()<Float16>();
    if (element == Element::BF16)
      return visit.template operator()<BFloat16>();
  }
  return visit.template operator()<Sum>();
}

template <typename Sum, typename T>
Vector<Sum> widen(VectorOf<T, kLanes<Sum>> stored) {
  if constexpr (__is_same(T, BFloat16)) {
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

/// Loads at most `count` entries, followed by zeros. Touches no memory past them.
template <typename Sum, typename T>
Vector<Sum> loadFirst(const T *source, int64_t count) {
  VectorOf<int, kLanes<Sum>> lanes;
  for (int lane = 0; lane < kLanes<Sum>; ++lane)
    lanes[lane] = lane;
  auto mask = __builtin_convertvector(lanes < static_cast<int>(count), VectorOf<bool, kLanes<Sum>>);
  return widen<Sum, T>(__builtin_masked_load(mask, source, VectorOf<T, kLanes<Sum>>{}));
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
  if constexpr (kMachine.registers == 16)
    asm volatile("" : "+x"(vector) : : "memory");
}

/// Makes the compiler advance `pointer` by additions. In an unrolled loop it would multiply for
/// each trip, which takes a tenth of a tile's time on Intel's cores.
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
