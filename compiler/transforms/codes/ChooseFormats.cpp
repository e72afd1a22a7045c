//===- ChooseFormats.cpp - How many bits each weight gets -----------------===//
// A model is a language model if a product scores each row of its largest table: that
// product is its *head*, and the table's vectors have its *width*. There, a few weights
// make much of the error. With 4 bits, SmolLM2-135M's KL divergence is 0.45, of which:
//
//   - 0.13 comes from the head, whose errors reach the logits directly;
//   - 0.10 comes from the products with fewer columns than the width, which make the keys
//     and values that heads share. They are a twentieth of the weights.
//
// The head gets 8 bits, unless it is so much of the model that it would then hardly be one
// of 4 bits. The keys and values get twice the bits that were asked for. A far narrower
// product is a router, whose errors pick other experts, and it stays as it is.
//===----------------------------------------------------------------------===//

#include "compiler/transforms/codes/ChooseFormats.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

/// A router has at most one expert for so much of the width. Shared keys have more features.
static constexpr int64_t kWidthPerExpert = 16;
/// A head that gets 8 bits is at most one in so many of the weights.
static constexpr int64_t kWeightsPerHead = 3;

static bool isMatrix(const WeightUse &use) { return use.shape.size() == 2; }
static int64_t termsOf(const WeightUse &matrix) { return matrix.shape[matrix.axis]; }
static int64_t columnsOf(const WeightUse &matrix) { return matrix.shape[1 - matrix.axis]; }

static int64_t countWeights(llvm::ArrayRef<WeightUse> uses) {
  llvm::DenseSet<int64_t> seen;
  int64_t count = 0;
  for (const WeightUse &use : uses)
    count += seen.insert(use.weight).second ? llvm::product_of(use.shape) : 0;
  return count;
}

llvm::SmallVector<WeightFormat> chooseFormats(llvm::ArrayRef<WeightUse> uses, WeightFormat wanted) {
  int64_t vocabulary = 0, width = 0;
  for (const WeightUse &use : uses)
    if (use.isTable && columnsOf(use) > std::max(vocabulary, termsOf(use)))
      std::tie(vocabulary, width) = std::pair(columnsOf(use), termsOf(use));
  auto readsWidth = [&](const WeightUse &use) {
    return use.isFactor && isMatrix(use) && termsOf(use) == width;
  };
  llvm::DenseSet<int64_t> heads;
  for (const WeightUse &use : uses)
    if (readsWidth(use) && columnsOf(use) == vocabulary)
      heads.insert(use.weight);

  const bool hasSmallHead = vocabulary * width * kWeightsPerHead <= countWeights(uses);

  return llvm::map_to_vector(uses, [&](const WeightUse &use) {
    if (heads.empty() || wanted == WeightFormat::BF16)
      return wanted;
    if (readsWidth(use) && columnsOf(use) * kWidthPerExpert <= width)
      return WeightFormat::AsGiven;
    if (heads.contains(use.weight))
      return hasSmallHead ? WeightFormat::Int8 : wanted;
    if (readsWidth(use) && columnsOf(use) < width)
      return wanted == WeightFormat::Int4 ? WeightFormat::Int8 : WeightFormat::BF16;
    return wanted;
  });
}

} // namespace pliant
