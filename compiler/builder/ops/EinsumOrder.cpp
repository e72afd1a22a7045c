//===- EinsumOrder.cpp - In which order to multiply several tensors -------===//

#include "compiler/builder/ops/EinsumOrder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace pliant {

/// Trying every order of n operands takes 3^n steps.
static constexpr size_t kMostSearched = 8;
/// Each order is compiled, and has its own packed copy of constant operands.
static constexpr size_t kMostOrders = 4;

namespace {

/// A guess at each loop's extent.
struct Guess {
  double volumeOf(const LoopSet &loops) const {
    double volume = 1;
    for (auto [number, extent] : llvm::enumerate(extents))
      volume *= loops[number] ? extent : 1;
    return volume;
  }

  double costOf(const Order &order) const {
    double cost = 0;
    for (const OperandPair &pairing : order)
      cost += volumeOf(pairing.loops);
    return cost;
  }

  llvm::SmallVector<double> extents;
};

} // namespace

/// Finds the best way to multiply each subset of the operands, from those for its two halves.
static Order bestOrder(llvm::ArrayRef<LoopSet> operands, const LoopSet &result,
                       const Guess &guess) {
  const unsigned all = (1U << operands.size()) - 1;
  auto firstOf = [](unsigned subset) { return static_cast<size_t>(std::countr_zero(subset)); };
  std::vector<LoopSet> used(all + 1);
  for (unsigned subset = 1; subset <= all; ++subset)
    used[subset] = used[subset & (subset - 1)] | operands[firstOf(subset)];
  auto keptBy = [&](unsigned subset) { return used[subset] & (used[all ^ subset] | result); };

  std::vector<Order> best(all + 1);
  std::vector<double> cost(all + 1);
  for (unsigned subset = 1; subset <= all; ++subset) {
    const unsigned others = subset & (subset - 1);
    for (unsigned right = others; right != 0; right = (right - 1) & others) {
      const unsigned left = subset ^ right;
      const LoopSet loops = keptBy(left) | keptBy(right);
      const double total = cost[left] + cost[right] + guess.volumeOf(loops);
      // Among equals, the operands are taken from left to right.
      const bool isInTurn = right == std::bit_floor(subset);
      if (right != others && (isInTurn ? total > cost[subset] : total >= cost[subset]))
        continue;
      cost[subset] = total;
      best[subset] = best[left];
      best[subset].append(best[right]);
      best[subset].push_back({firstOf(left), firstOf(right), loops, keptBy(subset)});
    }
  }
  return best[all];
}

/// Always takes the cheapest product among the first operands, and an outer one only if it must.
static Order greedyOrder(llvm::ArrayRef<LoopSet> given, const LoopSet &result, const Guess &guess) {
  constexpr size_t kWindow = 32;
  llvm::SmallVector<LoopSet> operands(given);
  llvm::SmallVector<size_t> open(operands.size());
  std::iota(open.begin(), open.end(), 0);
  Order order;
  while (open.size() > 1) {
    // The result counts as an operand that is never taken.
    LoopSet once = result, twice, thrice;
    for (size_t number : open) {
      thrice |= twice & operands[number];
      twice |= once & operands[number];
      once |= operands[number];
    }
    std::optional<std::pair<std::pair<bool, double>, OperandPair>> chosen;
    for (auto [place, right] : llvm::enumerate(llvm::ArrayRef(open).take_front(kWindow)))
      for (size_t left : llvm::ArrayRef(open).take_front(place)) {
        const LoopSet &a = operands[left], &b = operands[right];
        const LoopSet kept = ((a ^ b) & twice) | (a & b & thrice);
        const std::pair cost((a & b).none(), guess.volumeOf(a | b));
        if (!chosen || cost < chosen->first)
          chosen = {cost, {left, right, a | b, kept}};
      }
    order.push_back(chosen->second);
    operands[order.back().left] = order.back().kept;
    llvm::erase(open, order.back().right);
  }
  return order;
}

llvm::SmallVector<Order, 1> goodOrders(llvm::ArrayRef<LoopSet> operands, const LoopSet &result,
                                       llvm::ArrayRef<Size> extents) {
  constexpr int64_t kSmall = 1, kMiddling = 256, kLarge = 65536;
  auto guessWhere = [&](const Size &special, int64_t value) {
    return Guess{llvm::map_to_vector(extents, [&](const Size &extent) {
      const Range range = extent.range();
      return static_cast<double>(
          std::clamp(extent == special ? value : kMiddling, range.lowest, range.highest));
    })};
  };
  const Guess middling = guessWhere(0, 0);
  if (operands.size() > kMostSearched)
    return {greedyOrder(operands, result, middling)};

  llvm::SmallVector<Order, 1> orders{bestOrder(operands, result, middling)};
  for (const Size &extent : extents)
    for (int64_t value : {kSmall, kLarge}) {
      if (extent.constant() || orders.size() == kMostOrders)
        continue;
      const Guess guess = guessWhere(extent, value);
      const Order order = bestOrder(operands, result, guess);
      auto isMuchWorse = [&](const Order &other) {
        return guess.costOf(other) > 2 * guess.costOf(order);
      };
      if (llvm::all_of(orders, isMuchWorse))
        orders.push_back(order);
    }
  return orders;
}

} // namespace pliant
