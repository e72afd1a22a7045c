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

/// What a group costs in runs of `length`, in instructions for one vector of sums: a multiplication
/// and an addition for each word, and a widening for each run. If one of those is unsafe, the group
/// is taken a word at a time, and an unsafe word a term at a time.
constexpr int64_t costOf(Survey survey, int64_t length) {
  constexpr int64_t kWrongBranch = 4, kUnsafeWord = 3 + kWrongBranch;
  if ((survey & runsOf(length)) == 0)
    return 2 * kGroupWords + kGroupWords / length + 1;
  return 3 * kGroupWords + 1 + kWrongBranch + kUnsafeWord * __builtin_popcount(survey & runsOf(1));
}

/// The same with the bytes widened to 16 bits first, which needs no survey.
inline constexpr int64_t kCostOfPairs = 4 * kGroupWords;

struct Runs {
  int64_t length, cost;
};

constexpr Runs cheapestRuns(const Survey *surveys, int64_t groups) {
  Runs best{0, __INT64_MAX__};
  for (int64_t length = kGroupWords; length > 0; length /= 2) {
    int64_t cost = 0;
    for (int64_t group = 0; group < groups; ++group)
      cost += costOf(surveys[group], length);
    best = cost < best.cost ? Runs{length, cost} : best;
  }
  return best;
}

} // namespace pliant::kernels
