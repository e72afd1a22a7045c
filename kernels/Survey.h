//===- Survey.h - How far packed bytes can be summed in 16 bits -----------===//
// Without VNNI, x86 multiplies bytes into the 16-bit halves of a word, and widening
// those costs more than the multiplication. Two products of full range already overflow
// a half. But a sum lies within 255 times its positive weights and 255 times its negative
// ones, so it is safe for any A while each of those totals is at most 128. Trained weights
// are mostly far from their extremes, and stay safe for a *run* of several words.
//
// The compiler surveys each *group* of eight words of a constant strip. The surveys
// follow the strips of their matrix, in the same order.
//===----------------------------------------------------------------------===//
#pragma once

#include "kernels/Table.h"

namespace pliant::kernels {

inline constexpr int64_t kGroupWords = 8;

/// A bit for each run of 1, 2, 4 and 8 words that is unsafe in some column. It is a binary tree, in
/// which the whole group is bit 1, and the halves of bit n are bits 2n and 2n + 1.
using Survey = uint16_t;
inline constexpr Survey kAllUnsafe = 0xfffe;

/// The bits of all the runs of `length` words.
constexpr Survey runsOf(int64_t length) {
  const int64_t count = kGroupWords / length;
  return ((1 << count) - 1) << count;
}

/// Of the first `words` rows of a strip.
constexpr Survey surveyOf(const int8_t *strip, int64_t words) {
  constexpr int kSafeTotal = 128, kRowBytes = kLineBytes;
  Survey survey = 0;
  for (int half = 0; half < kRowBytes; half += 2) {
    int positive[2 * kGroupWords] = {}, negative[2 * kGroupWords] = {};
    for (int word = 0; word < words && word < kGroupWords; ++word)
      for (int i = 0; i < 2; ++i) {
        const int8_t weight = strip[word * kRowBytes + half + i];
        positive[kGroupWords + word] += weight > 0 ? weight : 0;
        negative[kGroupWords + word] -= weight < 0 ? weight : 0;
      }
    for (int run = 2 * kGroupWords - 1; run > 0; --run) {
      survey |= (positive[run] > kSafeTotal || negative[run] > kSafeTotal) << run;
      positive[run / 2] += positive[run];
      negative[run / 2] += negative[run];
    }
  }
  return survey;
}

} // namespace pliant::kernels
