//===- Assumptions.cpp - What a model says about its own sizes ------------===//

#include "compiler/builder/core/Assumptions.h"
#include "compiler/builder/core/Builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pliant {

namespace arith = mlir::arith;

static void learnFrom(mlir::Value condition, const std::string &message) {
  Builder &builder = Builder::current();
  if (auto both = condition.getDefiningOp<arith::AndIOp>()) {
    learnFrom(both.getLhs(), message);
    learnFrom(both.getRhs(), message);
  }
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (comparison && comparison.getPredicate() == arith::CmpIPredicate::eq &&
      comparison.getLhs().getType().isInteger(64))
    requireEqual(builder.sizeOf(comparison.getLhs()), builder.sizeOf(comparison.getRhs()), message);
}

void checkAndLearn(Scalar condition, const std::string &message, llvm::ArrayRef<Size> values) {
  check(condition, message, values);
  if (!Builder::current().inKernel())
    learnFrom(condition.value(), "an assertion that {0} equals {1} has failed");
}

Size refine(const Size &size, Range range, int64_t divisor) {
  Builder &builder = Builder::current();
  Size resolved = builder.resolve(size);
  if (resolved.constant() || builder.inKernel())
    return resolved;
  const int64_t lowest =
      llvm::divideCeilSigned(std::max(range.lowest, resolved.range().lowest), divisor);
  const int64_t highest =
      llvm::divideFloorSigned(std::min(range.highest, resolved.range().highest), divisor);
  // If they contradict each other, the caller's check always fails.
  if (lowest > highest)
    return resolved;

  Size refined = Size(lowest) * divisor;
  if (lowest < highest) {
    const mlir::Value quotient = builder.valueOf(floorDiv(resolved, divisor));
    const mlir::Value bound =
        builder.create<ir::BindOp>(quotient.getType(), quotient, lowest, highest);
    const std::string name = resolved.str() + (divisor == 1 ? "" : "/" + std::to_string(divisor));
    refined = builder.sizes.declare(bound, {lowest, highest}, name) * divisor;
  }
  if (const Atom *atom = resolved.atom()) {
    if (refined.atom() && builder.descriptions.contains(atom))
      builder.descriptions[refined.atom()] = builder.descriptions.lookup(atom);
    builder.learn(*atom, refined);
  }
  return refined;
}

static std::optional<Size> narrowedFrom(Scalar x) {
  auto narrowing = x.value().getDefiningOp<arith::TruncIOp>();
  if (x.dtype() != DType::I32 || !narrowing || !narrowing.getIn().getType().isInteger(64))
    return std::nullopt;
  return Builder::current().sizeOf(narrowing.getIn());
}

/// What `x` was narrowed from, if that is a size. Data is meant to wrap, even if it was clamped.
static std::optional<Size> wideSizeOf(Scalar x) {
  const std::optional<Size> size = narrowedFrom(x);
  const auto isData = [](const Atom &atom) { return Size(atom).mayWrap(); };
  const auto isNarrow = [](const Size::Term &term) { return llvm::isInt<32>(term.coefficient); };
  return size && !size->anyAtom(isData) && llvm::all_of(size->terms(), isNarrow) ? size
                                                                                 : std::nullopt;
}

std::optional<Scalars> widenSizes(llvm::ArrayRef<Scalar> operands) {
  const auto isSize = [](Scalar x) { return wideSizeOf(x).has_value(); };
  const auto isFollowed = [&](Scalar x) {
    return x.dtype() == DType::Bool || isSize(x) || (x.dtype() == DType::I32 && x.knownInteger());
  };
  if (Builder::current().inKernel() || llvm::none_of(operands, isSize) ||
      !llvm::all_of(operands, isFollowed))
    return std::nullopt;

  Scalars wide;
  for (const Scalar x : operands) {
    if (!isSize(x)) {
      wide.push_back(x.dtype() == DType::Bool ? x : cast(x, DType::I64));
      continue;
    }
    const Size size = *wideSizeOf(x);
    wide.emplace_back(size);
    check((wide.back() >= INT32_MIN) & (wide.back() <= INT32_MAX),
          "the model computes the size {0} in 32 bits, which cannot hold it", {size});
  }
  return wide;
}

Size sizeFrom(Scalar integer) {
  if (const std::optional<Size> source = narrowedFrom(integer))
    integer = cast(requireNoOverflow(*source), DType::I32);
  const std::optional<Scalars> wide = widenSizes(integer);
  return requireNoOverflow((wide ? wide->front() : integer).size());
}

} // namespace pliant
