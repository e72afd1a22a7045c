//===- Einsum.cpp - Sums of products in Einstein's notation ---------------===//
#include "compiler/builder/ops/Einsum.h"

#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/EinsumOrder.h"
#include "compiler/builder/ops/Products.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant {

namespace {

/// A letter. The axes of an ellipsis are ..., -2, -1, so that they line up from the right.
using Label = int;
using Labels = llvm::SmallVector<Label>;
/// The size, or the index, that goes with each label.
using Assignment = std::map<Label, Size>;

struct Term {
  Tensor tensor;
  Labels labels;
};

} // namespace

static int64_t letterCount(llvm::StringRef text) { return llvm::count_if(text, llvm::isAlpha); }

static Labels parseLabels(llvm::StringRef text, int64_t ellipsisRank) {
  Labels labels;
  bool hasEllipsis = false;
  for (llvm::StringRef rest = text; !rest.empty();) {
    if (!hasEllipsis && rest.consume_front("...")) {
      hasEllipsis = true;
      llvm::append_range(labels, llvm::seq(-static_cast<Label>(ellipsisRank), 0));
      continue;
    }
    if (!llvm::isAlpha(rest.front()))
      invalid("the term '{0}' may hold only letters and one ellipsis", text);
    labels.push_back(rest.front());
    rest = rest.drop_front();
  }
  return labels;
}

static Sizes valuesOf(const Labels &labels, const Assignment &assignment) {
  return llvm::map_to_vector<4>(labels, [&](Label label) { return assignment.at(label); });
}

static Assignment sizesOf(llvm::ArrayRef<Term> terms) {
  Assignment sizes;
  for (const auto &[tensor, labels] : terms) {
    Assignment own;
    for (auto [label, size] : llvm::zip_equal(labels, tensor.shape()))
      own[label] = requireEqual(own.try_emplace(label, size).first->second, size,
                                "a diagonal runs along axes of sizes {0} and {1}");
    for (const auto &[label, size] : own)
      sizes[label] = broadcastShapes({{sizes.try_emplace(label, 1).first->second}, {size}}).front();
  }
  return sizes;
}

/// The ellipsis, and then the letters that occur once, in order.
static Labels implicitResult(llvm::ArrayRef<Term> terms) {
  std::map<Label, int> counts;
  for (const Term &term : terms)
    for (Label label : term.labels)
      ++counts[label];
  Labels result;
  for (auto [label, count] : counts)
    if (label < 0 || count == 1)
      result.push_back(label);
  return result;
}

static Labels labelsOf(llvm::ArrayRef<Term> terms, llvm::function_ref<bool(Label)> wanted) {
  llvm::SmallSetVector<Label, 8> labels;
  for (const Term &term : terms)
    labels.insert_range(llvm::make_filter_range(term.labels, wanted));
  return {labels.begin(), labels.end()};
}

/// Multiplies one or two `factors`, and sums over all labels but the `kept` ones.
static Term combine(llvm::ArrayRef<Term> factors, const Labels &kept, const Assignment &sizes) {
  Labels summed = labelsOf(factors, [&](Label label) { return !llvm::is_contained(kept, label); });
  DType dtype = atLeastF32(factors.front().tensor.dtype());
  Tensor result = generate(valuesOf(kept, sizes), [&](const Index &i) {
    auto element = [&](const Term &term, const Index &k) {
      Assignment index;
      for (auto [label, position] :
           llvm::zip(llvm::concat<const Label>(kept, summed), joined({i, k})))
        index[label] = position;
      return term.tensor.atBroadcast(valuesOf(term.labels, index), valuesOf(term.labels, sizes));
    };
    Sizes extents = valuesOf(summed, sizes);
    if (factors.size() == 2)
      return sumOfProducts(
          extents, factors[0].tensor, factors[1].tensor, dtype,
          [&](const Index &k) { return Factors{element(factors[0], k), element(factors[1], k)}; });
    auto alone = [&](const Index &k) { return cast(element(factors[0], k), dtype); };
    return summed.empty() ? alone({}) : sumOver(extents, dtype, alone);
  });
  return {result, kept};
}

/// Sums each term over whatever no other term has, and the result does not.
static void sumOverOwnLabels(llvm::MutableArrayRef<Term> terms, const Labels &result,
                             const Assignment &sizes) {
  std::map<Label, int> holders;
  for (const Term &term : terms)
    for (Label label : labelsOf(term, [](Label) { return true; }))
      ++holders[label];
  auto isShared = [&](Label label) {
    return holders[label] > 1 || llvm::is_contained(result, label);
  };
  for (Term &term : terms)
    term = combine(term, labelsOf(term, isShared), sizes);
}

/// Multiplies the terms two at a time. Where the best order depends on sizes, the run chooses.
static Tensor multiplyAll(llvm::ArrayRef<Term> terms, const Labels &result,
                          const Assignment &sizes) {
  const Labels all = llvm::to_vector(llvm::make_first_range(sizes));
  const Sizes extents = valuesOf(all, sizes);
  auto loopOf = [&](Label label) { return llvm::find(all, label) - all.begin(); };
  auto loopsOf = [&](const Labels &labels) {
    LoopSet loops;
    for (Label label : labels)
      loops.set(loopOf(label));
    return loops;
  };
  auto follow = [&](const Order &order) {
    llvm::SmallVector<Term> products(terms);
    for (const OperandPair &pairing : order) {
      const std::array factors{products[pairing.left], products[pairing.right]};
      const Labels kept =
          labelsOf(factors, [&](Label label) { return pairing.kept[loopOf(label)]; });
      products[pairing.left] = combine(factors, &pairing == &order.back() ? result : kept, sizes);
    }
    return Tensors{products.front().tensor};
  };
  auto costOf = [&](const Order &order) {
    Scalar cost = 0.0;
    for (const OperandPair &pairing : order) {
      Scalar volume = 1.0;
      for (auto [loop, extent] : llvm::enumerate(extents))
        if (pairing.loops[loop])
          volume = volume * cast(extent, DType::F64);
      cost = cost + volume;
    }
    return cost;
  };
  std::function<Tensors(llvm::ArrayRef<Order>)> cheapest = [&](llvm::ArrayRef<Order> orders) {
    Scalar isBest = true;
    for (const Order &other : orders.drop_front())
      isBest = isBest & (costOf(orders.front()) <= costOf(other));
    return branch(
        isBest, [&] { return follow(orders.front()); },
        [&] { return cheapest(orders.drop_front()); });
  };
  const auto operands =
      llvm::map_to_vector(terms, [&](const Term &term) { return loopsOf(term.labels); });
  return cheapest(goodOrders(operands, loopsOf(result), extents)).front();
}

Tensor einsum(llvm::StringRef equation, llvm::ArrayRef<Tensor> operands) {
  std::string compact = equation.str();
  llvm::erase(compact, ' ');
  auto [left, right] = llvm::StringRef(compact).split("->");
  llvm::SmallVector<llvm::StringRef> texts;
  left.split(texts, ',');
  if (texts.size() != operands.size())
    invalid("the equation '{0}' has {1} terms for {2} operands", equation, texts.size(),
            operands.size());

  llvm::SmallVector<Term> terms;
  int64_t ellipsisRank = 0;
  for (auto [text, x] : llvm::zip_equal(texts, operands)) {
    int64_t unnamed = std::max<int64_t>(x.rank() - letterCount(text), 0);
    terms.push_back({x, parseLabels(text, unnamed)});
    if (std::ssize(terms.back().labels) != x.rank())
      invalid("the term '{0}' does not fit {1}", text, x.str());
    if (x.dtype() != operands.front().dtype())
      invalid("cannot multiply {0} by {1}", operands.front().str(), x.str());
    ellipsisRank = std::max(ellipsisRank, unnamed);
  }
  Assignment sizes = sizesOf(terms);
  Labels result =
      left.size() == compact.size() ? implicitResult(terms) : parseLabels(right, ellipsisRank);
  for (Label label : result)
    if (!sizes.contains(label) || llvm::count(result, label) > 1)
      invalid("each letter of the result '{0}' must occur there once, and in an operand", right);

  if (terms.size() == 1)
    return castLike(combine(terms, result, sizes).tensor, operands.front());
  sumOverOwnLabels(terms, result, sizes);
  return castLike(multiplyAll(terms, result, sizes), operands.front());
}

} // namespace pliant
