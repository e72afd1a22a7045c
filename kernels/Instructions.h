//===- Instructions.h - What the tiles multiply with ----------------------===//
// Each struct is a name of Table.def, for one type of sums. An extension's one
// instruction is written as assembly, so that a build needs no flags for it and
// the compiler uses it nowhere else. With PLIANT_PLAIN_CODE, x86's are plain code,
// which is how the tests run AVX-512's tiles and VNNI's on any machine.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Vector.h"

#ifndef PLIANT_PLAIN_CODE
#define PLIANT_HAS_ZMM __AVX512BW__
#define PLIANT_HAS_YMM __AVX2__
#endif

namespace pliant::kernels {

/// For floats.
template <typename Float>
struct Fma {
  using Sum = Float;
  /// What a tile takes from a row of A at once, and how many terms that holds.
  using Step = Float;
  static constexpr int64_t kTerms = 1;

  static Vector<Sum> multiplyAdd(Vector<Sum> a, Vector<Sum> b, Vector<Sum> sums) {
    return __builtin_elementwise_fma(a, b, sums);
  }
};

/// For words that hold two bf16. AMD's cores do it at the rate of one multiply-add, and Intel's
/// take longer than for two.
template <typename Float>
struct Dpbf16 : Fma<Float> {
  using Sums = Vector<Float>;
  static constexpr int64_t kTerms = 2;

  /// The same in multiply-adds, which keep subnormal numbers.
  struct Plainly : Fma<Float> {
    static Sums multiplyAdd(Sums a, Sums b, Sums sums) {
      auto second = [](Sums pairs) { return as<Float>(as<uint32_t>(pairs) & 0xffff0000); };
      auto first = [](Sums pairs) { return as<Float>(as<uint32_t>(pairs) << 16); };
      sums = Fma<Float>::multiplyAdd(second(a), second(b), sums);
      return Fma<Float>::multiplyAdd(first(a), first(b), sums);
    }
  };

  static Sums multiplyAdd(Sums a, Sums b, Sums sums) {
#if PLIANT_HAS_ZMM
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return Plainly::multiplyAdd(a, b, sums);
#endif
  }
};

/// Entry `index % 16` of `table`, for each lane.
inline Vector<F32> lookUp(const F32 *table, Words index) {
#if PLIANT_HAS_ZMM
  return __builtin_ia32_permvarsf512(load<F32>(table), index);
#elif PLIANT_HAS_YMM
  const Vector<F32> low = __builtin_ia32_permvarsf256(load<F32>(table), index);
  const Vector<F32> high = __builtin_ia32_permvarsf256(load<F32>(table + kLanes<F32>), index);
  return index << 28 < 0 ? high : low;
#else
  Vector<F32> entries;
  for (int lane = 0; lane < kLanes<F32>; ++lane)
    entries[lane] = table[index[lane] & 15];
  return entries;
#endif
}

//===----------------------------------------------------------------------===//
// Bytes
//===----------------------------------------------------------------------===//

/// The terms of a scaled A that share a scale.
struct ScaledStep {
  I32 words[kTermsPerScaleOfA / termsPerWord(8)];
  /// The second is what B's zero point adds: it times the sum of the terms' values, negated. If B
  /// has a plane of zero points, it is that for a zero point of 1.
  F32 scale, offset;
};

/// Instructions on bytes add into i32. With sums of f32, they do so for one step of a scaled A.
template <typename Sum>
struct OnBytes;
template <>
struct OnBytes<I32> {
  using Sum = I32;
  using Step = I32;
  static constexpr int64_t kTerms = termsPerStep(Encoding::I8);
};
template <>
struct OnBytes<F32> {
  using Sum = F32;
  using Step = ScaledStep;
  static constexpr int64_t kTerms = termsPerStep(Encoding::ScaledI8);
};

/// Adds each even lane of `x` to the next.
template <typename V>
auto addPairs(V x) {
  return x.even + x.odd;
}

/// The products of the lanes of `a` and `b`, as `Wide`.
template <typename Wide, typename A, typename B>
auto widenedProducts(A a, B b) {
  using Products = VectorOf<Wide, __builtin_vectorelements(A)>;
  return __builtin_convertvector(a, Products) * __builtin_convertvector(b, Products);
}

/// Each of these adds to a lane the four products of its bytes in `a` and in `b`. Those of `b` are
/// signed, and those of `a` as `kTakesUnsigned` says.
template <typename Sum>
struct Vnni : OnBytes<Sum> {
  static constexpr bool kTakesUnsigned = true;

  static Words multiplyAdd(Words a, Words b, Words sums) {
#if PLIANT_HAS_ZMM
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif PLIANT_HAS_YMM
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
    sums += addPairs(addPairs(widenedProducts<I32>(as<U8>(a), as<I8>(b))));
#endif
    return sums;
  }
};

template <typename Sum>
struct Sdot : OnBytes<Sum> {
  static constexpr bool kTakesUnsigned = false;

  static Words multiplyAdd([[maybe_unused]] Words a, [[maybe_unused]] Words b, Words sums) {
#ifdef __aarch64__
    asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#endif
    return sums;
  }
};

/// What any AArch64 processor can do.
template <typename Sum>
struct Smull : OnBytes<Sum> {
  static constexpr bool kTakesUnsigned = false;

  static Words multiplyAdd(Words a, Words b, Words sums) {
    const auto products = widenedProducts<int16_t>(as<I8>(a), as<I8>(b));
    using Wide = VectorOf<I32, __builtin_vectorelements(products)>;
    return sums + addPairs(addPairs(__builtin_convertvector(products, Wide)));
  }
};

/// Has twice the rate of `sdot`, which it uses for a single row.
template <typename Sum>
struct Smmla : Sdot<Sum> {
  /// Adds the 2x2 product of two rows and two columns, each of eight bytes.
  static Words multiplySquares([[maybe_unused]] Words rows, [[maybe_unused]] Words columns,
                               Words sums) {
#ifdef __aarch64__
    asm(".arch_extension i8mm\nsmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(rows), "w"(columns));
#endif
    return sums;
  }
};

/// What x86 has without VNNI: a multiplication into 16-bit halves, and a second one that joins
/// those. It is for the tiles to see that no half overflows.
template <typename Sum>
struct Maddubs : OnBytes<Sum> {
  using Halves = Register<int16_t>;
  static constexpr bool kTakesUnsigned = true;

  /// Adds two products in each half. The bytes of `a` are unsigned.
  static Halves multiply(Words a, Words b) {
#if PLIANT_HAS_ZMM
    return __builtin_ia32_pmaddubsw512(as<char>(a), as<char>(b));
#elif PLIANT_HAS_YMM
    return __builtin_ia32_pmaddubsw256(as<char>(a), as<char>(b));
#else
    return addPairs(widenedProducts<int16_t>(as<U8>(a), as<I8>(b)));
#endif
  }

  /// Adds the two halves of each word, times `weight`.
  static Words join(Halves halves, Halves weight = 1) {
#if PLIANT_HAS_ZMM
    return __builtin_ia32_pmaddwd512(halves, weight);
#elif PLIANT_HAS_YMM
    return __builtin_ia32_pmaddwd256(halves, weight);
#else
    return addPairs(widenedProducts<I32>(halves, weight));
#endif
  }
};

/// The second of those by itself, on bytes that have been widened.
template <typename Sum>
struct Maddwd : OnBytes<Sum> {
  struct Step {
    I32 pairs[2];
  };

  /// For a B that has been widened already.
  struct OnPairs : OnBytes<Sum> {
    static Words multiplyAdd(Words a, Words b, Words sums) {
      sums += Maddubs<Sum>::join(as<int16_t>(a), as<int16_t>(b));
      pin(sums);
      return sums;
    }
  };

  /// Puts each of two bytes of a word in the top of a half, and shifts it down with its sign.
  template <int Pair>
  static Words pairOf(Words words) {
    return [&]<int... Byte>(Sequence<int, Byte...>) {
      const auto bytes = __builtin_shufflevector(as<I8>(words), as<I8>(words),
                                                 (Byte / 4 * 4 + 2 * Pair + Byte % 4 / 2)...);
      return as<I32>(as<int16_t>(bytes) >> 8);
    }(Iota<kRegisters.vectorBytes>{});
  }

  static Words multiplyAdd(Step a, Words b, Words sums) {
    return OnPairs::multiplyAdd(a.pairs[1], pairOf<1>(b),
                                OnPairs::multiplyAdd(a.pairs[0], pairOf<0>(b), sums));
  }
};

/// Winograd's inner product, on bytes that have been widened: see Crossed.h.
struct Crossed : OnBytes<F32> {
  /// As a `ScaledStep`, with the even and the odd terms of each word as two pairs.
  struct Step {
    I32 even[kTermsPerScaleOfA / termsPerWord(8)], odd[kTermsPerScaleOfA / termsPerWord(8)];
    F32 scale, offset;
  };
};

} // namespace pliant::kernels
