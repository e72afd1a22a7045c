//===- Builder.cpp - The state behind the builder's operations ------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/sizes/Equations.h"
#include "compiler/sizes/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>

using namespace mlir;

namespace pliant {

static thread_local Builder *currentBuilder = nullptr;

Builder::Builder(Program &program, Block *entry)
    : program(program), ops(OpBuilder::atBlockEnd(entry)), location(ops.getUnknownLoc()),
      previous(std::exchange(currentBuilder, this)), scopes(1),
      pending(ModuleOp::create(location)) {}

Builder::~Builder() { currentBuilder = previous; }

Builder &Builder::current() {
  assert(currentBuilder && "no function is being built");
  return *currentBuilder;
}

RankedTensorType Builder::tensorType(ArrayRef<Size> shape, DType dtype) {
  if (std::ssize(shape) > kLargestRank)
    unsupported("a tensor has rank {0}, and the limit is {1}", shape.size(), kLargestRank);
  SmallVector<int64_t> sizes;
  int64_t count = 1;
  for (const Size &size : shape) {
    std::optional<int64_t> known = resolve(size).constant();
    if (known && *known < 0)
      invalid("shape {0} has a negative size", str(shape));
    if (known > 0 && (llvm::MulOverflow(count, *known, count) || count > kLargestSize))
      invalid("shape {0} has too many elements", str(shape));
    sizes.push_back(known.value_or(ShapedType::kDynamic));
  }
  scopes.back().counts.add(resolve(shape));
  return RankedTensorType::get(sizes, storageType(dtype));
}

//===----------------------------------------------------------------------===//
// Folding and reuse
//===----------------------------------------------------------------------===//

unsigned Builder::SameComputation::getHashValue(const Operation *op) {
  return OperationEquivalence::computeHash(
      const_cast<Operation *>(op), OperationEquivalence::directHashValue,
      OperationEquivalence::ignoreHashValue, OperationEquivalence::IgnoreLocations);
}

bool Builder::SameComputation::isEqual(const Operation *a, const Operation *b) {
  auto isKey = [](const Operation *op) { return op == getEmptyKey() || op == getTombstoneKey(); };
  if (a == b || isKey(a) || isKey(b))
    return a == b;
  return OperationEquivalence::isEquivalentTo(const_cast<Operation *>(a),
                                              const_cast<Operation *>(b),
                                              OperationEquivalence::IgnoreLocations);
}

Value Builder::simplify(Operation *op) {
  SmallVector<OpFoldResult, 1> folded;
  // A fold may only change the op, as by moving a constant to the right, and so enable another.
  bool changed = !op->hasTrait<OpTrait::ConstantLike>();
  while (changed && folded.empty())
    changed = succeeded(op->fold(folded));
  if (!folded.empty()) {
    auto value = dyn_cast<Value>(folded.front());
    auto attribute = dyn_cast<Attribute>(folded.front());
    if (value || isa<IntegerAttr, FloatAttr>(attribute)) {
      op->erase();
      return value ? value : compute<arith::ConstantOp>(cast<TypedAttr>(attribute));
    }
  }
  for (Scope &scope : scopes)
    if (auto found = scope.computed.find(op); found != scope.computed.end()) {
      op->erase();
      return (*found)->getResult(0);
    }
  scopes.back().computed.insert(op);
  return op->getResult(0);
}

//===----------------------------------------------------------------------===//
// Sizes and facts
//===----------------------------------------------------------------------===//

Value Builder::valueOf(const Size &size) {
  Size resolved = resolve(size);
  auto adopt = [&](Operation *op) { return simplify(op); };
  Value value = SizeWriter{ops, location, nullptr, adopt}.write(resolved);
  // From here on it is a symbol, for the builder and for every pass.
  if (isUnwieldy(resolved))
    return compute<ir::BindOp>(value.getType(), value, resolved.range().lowest,
                               resolved.range().highest);
  sizes.remember(value, resolved);
  return value;
}

SmallVector<Value> Builder::valuesOf(ArrayRef<Size> all) {
  return llvm::map_to_vector(all, [&](const Size &size) { return valueOf(size); });
}

Size Builder::bind(Value value) {
  return sizeOf(compute<ir::BindOp>(value.getType(), value, 0, kLargestSize));
}

bool Builder::fits(const Size &size) const {
  if (surelyFits(size))
    return true;
  auto boundOn = [&](const Size &part) {
    double bound = HUGE_VAL;
    for (const Scope &scope : scopes)
      bound = std::min(bound, scope.counts.boundOn(part));
    return bound;
  };
  double byTerms = 0;
  for (const Size::Term &term : size.terms()) {
    Size part = term.coefficient;
    for (const Atom *factor : term.factors)
      part = part * Size(*factor);
    byTerms += boundOn(part);
  }
  return std::min(byTerms, boundOn(size)) < static_cast<double>(kHuge);
}

Size Builder::resolve(Size size) const {
  auto fact = [&](const Atom &atom) -> std::optional<Size> {
    for (const Scope &scope : scopes)
      if (auto found = scope.facts.find(&atom); found != scope.facts.end())
        return found->second;
    return std::nullopt;
  };
  return applySolutions(std::move(size), fact);
}

Sizes Builder::resolve(ArrayRef<Size> all) const {
  return llvm::map_to_vector<4>(all, [&](const Size &size) { return resolve(size); });
}

bool Builder::isChecked(Value condition) const {
  return llvm::any_of(scopes, [&](const Scope &scope) {
    return !scope.inKernel && scope.checked.contains(condition);
  });
}

bool Builder::markChecked(Value condition) {
  return !isChecked(condition) && scopes.back().checked.insert(condition).second;
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

Block *Builder::newBlock(TypeRange arguments) {
  Block &block = pending->getBodyRegion().emplaceBlock();
  for (Type type : arguments)
    block.addArgument(type, location);
  return &block;
}

Index Builder::addIndex(ArrayRef<Size> extents) {
  return llvm::map_to_vector<4>(extents, [&](const Size &extent) {
    Value argument = ops.getInsertionBlock()->addArgument(ops.getI64Type(), location);
    return sizes.declareIndex(argument, resolve(extent));
  });
}

Scalars Builder::addScalars(ArrayRef<Scalar> like) {
  return llvm::map_to_vector<4>(like, [&](Scalar model) {
    return Scalar(ops.getInsertionBlock()->addArgument(model.value().getType(), location),
                  model.dtype());
  });
}

void Builder::attach(Block *block, Region &region) {
  region.getBlocks().clear();
  region.getBlocks().splice(region.end(), block->getParent()->getBlocks(), block);
}

Builder::Inside::Inside(Block *block, Where where) : guard(current().ops) {
  current().ops.setInsertionPointToEnd(block);
  current().scopes.emplace_back().inKernel = where == Kernel;
}

Builder::Inside::Inside(Block *block) : Inside(block, current().inKernel() ? Kernel : Host) {}

Builder::Inside::~Inside() { current().scopes.pop_back(); }

} // namespace pliant
