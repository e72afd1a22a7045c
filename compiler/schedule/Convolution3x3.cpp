//===- Convolution3x3.cpp - A contraction that is a 3x3 convolution -------===//

#include "compiler/schedule/Convolution3x3.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/ir/Pick.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace pliant {

namespace arith = mlir::arith;
using mlir::Operation, mlir::Value;

static constexpr int64_t kTaps = 3;

//===----------------------------------------------------------------------===//
// Recognizing it
//===----------------------------------------------------------------------===//

/// Whether A stays the same when the tap's index is moved into the place's.
bool Convolution3x3::slidesAlong(const Axis &axis) const {
  const Size place = sizes.of(axis.place.index), tap = sizes.of(axis.tap.index);
  auto move = [&](const Atom &atom) -> std::optional<Size> {
    if (&atom == place.atom())
      return place + tap;
    return &atom == tap.atom() ? std::optional<Size>(0) : std::nullopt;
  };
  auto staysSame = [&](Value operand) {
    return !operand.getType().isInteger(64) ||
           sizes.of(operand).substitute(move) == sizes.of(operand);
  };
  return llvm::all_of(product.opsFor(product.sum.getA()), [&](Operation *op) {
    return sizes.seesThrough(op->getResult(0)) || llvm::all_of(op->getOperands(), staysSame);
  });
}

/// Finds the role of each row and term, and fails if any is left over.
bool Convolution3x3::assignLoops() {
  Loops terms = product.terms;
  for (const Loop &place : product.rows) {
    auto *tap = llvm::find_if(terms, [&](const Loop &term) {
      return sizes.of(term.extent) == kTaps && slidesAlong({place, term});
    });
    if (tap != terms.end()) {
      axes.push_back({place, *tap});
      terms.erase(tap);
    } else if (std::exchange(batch, place)) {
      return false;
    }
  }
  if (axes.size() != 2 || terms.size() != 1)
    return false;
  channel = terms.front();
  inputs = sizes.of(channel.extent).constant().value_or(0);
  outputs = sizes.of(product.columns.front().extent).constant().value_or(0);
  return inputs > 0 && outputs > 0;
}

std::optional<Convolution3x3> Convolution3x3::of(const Contraction &contraction,
                                                 SizeAnalysis &sizes) {
  Convolution3x3 found(contraction, sizes);
  const ProductLoops &product = found.product;
  if (!product.batch.empty() || product.columns.size() != 1 || product.terms.size() != 3 ||
      pickOf(product.sum))
    return std::nullopt;
  ir::LoadOp filter = product.loadOf(contraction.b);
  if (!filter || !filter.getTensor().getDefiningOp<ir::WeightOp>() ||
      !elementTypeOf(filter.getTensor()).isF32())
    return std::nullopt;
  auto isPlain = [](Operation *op) { return op->getNumRegions() == 0; };
  if (!llvm::all_of(product.opsFor({contraction.a, contraction.b}), isPlain) ||
      !found.assignLoops())
    return std::nullopt;
  return found;
}

Shape Convolution3x3::shape() const {
  return {batch ? sizes.of(batch->extent) : 1, outputs, sizes.of(axes[0].place.extent),
          sizes.of(axes[1].place.extent)};
}

Index Convolution3x3::index() const {
  return {batch ? sizes.of(batch->index) : 0, sizes.of(product.columns.front().index),
          sizes.of(axes[0].place.index), sizes.of(axes[1].place.index)};
}

//===----------------------------------------------------------------------===//
// Its factors as tensors
//===----------------------------------------------------------------------===//

bool Convolution3x3::isFromStage(const Atom &atom) const {
  Value symbol = SizeAnalysis::valueOf(atom);
  return symbol && product.stage->isAncestor(symbol.getParentBlock()->getParentOp());
}

/// Writes the formula of `root` again, with `bindings` for its index variables, and with the
/// condition `assumed` taken to hold.
Scalar Convolution3x3::copy(Value root, const Bindings &bindings, Value assumed) const {
  Restatement restated(product.stage, bindings);
  restated.assume(assumed);
  return restated(root);
}

/// Narrows `bounds` to where `condition` holds. Fails unless it says nothing else.
bool Convolution3x3::narrowBy(Value condition, std::array<Bounds, 2> &bounds) const {
  if (auto both = condition.getDefiningOp<arith::AndIOp>())
    return narrowBy(both.getLhs(), bounds) && narrowBy(both.getRhs(), bounds);
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isInteger(64))
    return false;
  for (auto [axis, own] : llvm::zip_equal(axes, bounds)) {
    // The comparison is one of the position with this.
    const Size limit = sizes.of(compare.getRhs()) - sizes.of(compare.getLhs()) +
                       sizes.of(axis.place.index) + sizes.of(axis.tap.index);
    if (limit.anyAtom([&](const Atom &atom) { return isFromStage(atom); }) || limit.mayWrap())
      continue;
    if (compare.getPredicate() == arith::CmpIPredicate::sge)
      own.begin = max(own.begin, limit);
    else if (compare.getPredicate() == arith::CmpIPredicate::slt)
      own.end = min(own.end, limit);
    else
      return false;
    return true;
  }
  return false;
}

Convolution3x3::Image Convolution3x3::image() const {
  const Shape sums = shape();
  std::array<Bounds, 2> bounds{{{0, sums[2] + kTaps - 1}, {0, sums[3] + kTaps - 1}}};
  // Padding with zeros is left out of the image, so that nothing is spent on it.
  Value pixel = product.sum.getA(), isInside;
  if (auto padded = pixel.getDefiningOp<arith::SelectOp>();
      padded && mlir::matchPattern(padded.getFalseValue(), mlir::m_AnyZeroFloat())) {
    if (std::array narrowed = bounds; narrowBy(padded.getCondition(), narrowed)) {
      bounds = narrowed;
      pixel = padded.getTrueValue();
      isInside = padded.getCondition();
    }
  }

  Shape extents{sums[0], inputs};
  for (auto [own, places] : llvm::zip_equal(bounds, llvm::drop_begin(sums, 2))) {
    // With no places for the window, no pixel was read, and none may be.
    const Size length = max(own.end - own.begin, 0);
    extents.push_back(provablyAtMost(length, places) ? length : min(length, places * kTaps));
  }
  const Tensors pixels = generateKernel(extents, [&](const Index &i) {
    Bindings bindings{{channel.index, i[1]}};
    if (batch)
      bindings.emplace_back(batch->index, i[0]);
    for (auto [axis, own, position] : llvm::zip_equal(axes, bounds, llvm::drop_begin(i, 2)))
      bindings.append({{axis.place.index, own.begin + position}, {axis.tap.index, 0}});
    return Scalars{copy(pixel, bindings, isInside)};
  });
  return {pixels.front(), {bounds[0].begin, bounds[1].begin}};
}

Tensor Convolution3x3::filters() const {
  return generate({outputs, inputs, kTaps, kTaps}, [&](const Index &i) {
    return copy(product.sum.getB(), {{product.columns.front().index, i[0]},
                                     {channel.index, i[1]},
                                     {axes[0].tap.index, i[2]},
                                     {axes[1].tap.index, i[3]}});
  });
}

} // namespace pliant
