//===- Tensor.cpp - Tensors as functions of their index -------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

int64_t Tensor::rank() const { return mlir::cast<mlir::ShapedType>(ssa.getType()).getRank(); }

Shape Tensor::shape() const {
  Builder &builder = Builder::current();
  return builder.resolve(builder.sizes.shapeOf(ssa));
}

int64_t Tensor::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank())
    invalid("axis {0} is out of range for {1}", axis, str());
  return axis < 0 ? axis + rank() : axis;
}

Size Tensor::dim(int64_t axis) const { return shape()[this->axis(axis)]; }

std::string Tensor::str() const { return std::string(nameOf(type)) + pliant::str(shape()); }

//===----------------------------------------------------------------------===//
// Reading elements
//===----------------------------------------------------------------------===//

static Scalar load(const Tensor &x, llvm::ArrayRef<Size> index, mlir::Value guard) {
  if (std::ssize(index) != x.rank())
    invalid("{0} is used where rank {1} is needed", x.str(), index.size());
  Shape shape = x.shape();
  // Dropping the index of an axis of size 1 shows that the read does not depend on it.
  Index simplified(index);
  for (auto [i, size] : llvm::zip_equal(simplified, shape))
    if (size == 1)
      i = 0;
  if (std::optional<Scalar> known = knownElement(x, flatten(simplified, shape)))
    return *known;
  Builder &builder = Builder::current();
  return {builder.compute<ir::LoadOp>(builder.computeType(x.dtype()), x.value(),
                                      builder.valuesOf(simplified), guard),
          x.dtype()};
}

Scalar Tensor::at(llvm::ArrayRef<Size> index) const { return load(*this, index, nullptr); }

Scalar Tensor::atIf(Scalar guard, llvm::ArrayRef<Size> index, Scalar otherwise) const {
  std::optional<int64_t> known = guard.knownInteger();
  if (known == 0)
    return requireDType(otherwise, type);
  return select(guard, load(*this, index, known ? nullptr : guard.value()), otherwise);
}

Scalar Tensor::item() const {
  requireEqual(count(), 1, "an operand must have one element, but it has {0}");
  return at(Index(rank(), 0));
}

Scalar inBounds(const Size &index, const Size &size) {
  return (Scalar(index) >= 0) & (Scalar(index) < size);
}

//===----------------------------------------------------------------------===//
// Formulas
//===----------------------------------------------------------------------===//

/// The operands that give a tensor `shape`. Its addresses are products of these sizes, and a
/// product of sums doubles in length with each, so past a limit the sums become symbols.
static llvm::SmallVector<mlir::Value> operandsFor(llvm::ArrayRef<Size> shape) {
  constexpr size_t kMostTerms = 64;
  Builder &builder = Builder::current();
  llvm::SmallVector<mlir::Value> operands;
  size_t terms = 1;
  for (const Size &size : builder.resolve(shape)) {
    const size_t own = std::max<size_t>(size.terms().size(), 1);
    const bool isTooLong = terms * own > kMostTerms;
    operands.push_back(builder.valueOf(isTooLong ? builder.bind(builder.valueOf(size)) : size));
    terms *= isTooLong ? 1 : own;
  }
  return operands;
}

Tensors generateKernel(llvm::ArrayRef<Size> shape,
                       llvm::function_ref<Scalars(const Index &)> elements) {
  Builder &builder = Builder::current();
  assert(!builder.inKernel() && "a tensor cannot be made inside a formula");
  Shape sizes = builder.resolve(shape);
  mlir::Block *body = builder.newBlock();
  Scalars yielded;
  {
    Builder::Inside inside(body, Builder::Inside::Kernel);
    yielded = elements(builder.addIndex(sizes));
    builder.create<ir::YieldOp>(valuesOf(yielded));
  }
  llvm::SmallVector<mlir::Type> types;
  for (Scalar element : yielded)
    types.push_back(builder.tensorType(sizes, element.dtype()));
  auto op = builder.create<ir::GenerateOp>(types, operandsFor(sizes), nullptr);
  Builder::attach(body, op.getRegion());
  Tensors results;
  for (auto [result, element] : llvm::zip_equal(op.getResults(), yielded))
    results.emplace_back(result, element.dtype());
  return results;
}

/// Whether the host should evaluate each of the `count` elements of `formula`. That is so if it
/// reads only what is known, or if it is a few integers, which tend to steer the host.
static bool suitsHost(const Tensors &formula, int64_t count) {
  constexpr int64_t kFew = 8, kMostSteps = 256;
  bool readsMemory = false, allConstant = true;
  int64_t steps = count;
  auto op = formula.front().value().getDefiningOp<ir::GenerateOp>();
  op.getBody()->walk([&](mlir::Operation *inner) {
    if (auto load = mlir::dyn_cast<ir::LoadOp>(inner))
      readsMemory |= !isKnown(load.getTensor());
    if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(inner))
      for (const Size &extent : Builder::current().sizes.of(reduce.getSizes()))
        steps = std::min(steps * std::clamp<int64_t>(extent.constant().value_or(kMostSteps + 1), 1,
                                                     kMostSteps + 1),
                         kMostSteps + 1);
    for (mlir::Value operand : inner->getOperands())
      allConstant &= op.getRegion().isAncestor(operand.getParentRegion()) ||
                     mlir::matchPattern(operand, mlir::m_Constant()) ||
                     operand.getDefiningOp<ir::WeightOp>();
  });
  bool integers = llvm::none_of(formula, [](const Tensor &x) { return isFloat(x.dtype()); });
  if (readsMemory)
    return integers && steps <= kFew && !Builder::current().program.isReference;
  return steps <= kMostSteps && (integers || allConstant || count <= kFew);
}

Tensors generateAll(llvm::ArrayRef<Size> shape,
                    llvm::function_ref<Scalars(const Index &)> elements) {
  Tensors formula = generateKernel(shape, elements);
  std::optional<llvm::SmallVector<Index>> indices = allIndices(shape, kMostFollowed);
  if (!indices || indices->empty() || !suitsHost(formula, std::ssize(*indices)))
    return formula;

  llvm::SmallVector<Scalars> results(formula.size());
  for (const Index &index : *indices)
    for (auto [result, element] : llvm::zip_equal(results, elements(index)))
      result.push_back(element);
  return llvm::map_to_vector<4>(results, [&](const Scalars &result) {
    return fromElements(result, Builder::current().resolve(shape));
  });
}

Tensor generate(llvm::ArrayRef<Size> shape, llvm::function_ref<Scalar(const Index &)> element) {
  return generateAll(shape, [&](const Index &i) { return Scalars{element(i)}; }).front();
}

Scalars foldAllOver(llvm::ArrayRef<Size> extents, const Scalars &initial,
                    llvm::function_ref<Scalars(const Index &, const Scalars &)> step) {
  Builder &builder = Builder::current();
  Scalars running = scalarsLike(valuesOf(initial), initial);
  auto advance = [&](const Index &index) {
    running = requireDTypes(step(index, running), initial);
  };
  // On the host, a short fold is unrolled so that its terms can be followed.
  if (auto indices = allIndices(extents, builder.inKernel() ? 1 : 256)) {
    llvm::for_each(*indices, advance);
    return running;
  }

  mlir::Block *body = builder.newBlock();
  {
    Builder::Inside inside(body, Builder::Inside::Kernel);
    Index index = builder.addIndex(extents);
    running = builder.addScalars(initial);
    advance(index);
    builder.create<ir::YieldOp>(valuesOf(running));
  }
  llvm::SmallVector<mlir::Value> start = valuesOf(initial);
  auto op = builder.create<ir::ReduceOp>(mlir::ValueRange(start).getTypes(),
                                         builder.valuesOf(extents), start);
  Builder::attach(body, op.getRegion());
  return scalarsLike(op.getResults(), initial);
}

Scalar foldOver(llvm::ArrayRef<Size> extents, Scalar initial,
                llvm::function_ref<Scalar(const Index &, Scalar)> step) {
  return foldAllOver(extents, {initial},
                     [&](const Index &i, const Scalars &running) {
                       return Scalars{step(i, running.front())};
                     })
      .front();
}

Scalar sumOver(llvm::ArrayRef<Size> extents, DType dtype,
               llvm::function_ref<Scalar(const Index &)> term) {
  return foldOver(extents, Scalar::integer(0, dtype),
                  [&](const Index &i, Scalar sum) { return sum + term(i); });
}

Tensor iota(llvm::ArrayRef<Size> shape, int64_t axis, DType dtype) {
  if (axis < 0 || axis >= std::ssize(shape))
    invalid("axis {0} is out of range for shape {1}", axis, str(shape));
  return generate(shape, [&](const Index &i) { return cast(i[axis], dtype); });
}

Tensor reinterpret(const Tensor &x, llvm::ArrayRef<Size> shape) {
  if (std::optional<Tensor> known = reshapeKnown(x, shape))
    return *known;
  if (std::optional<Tensor> prefix = reshapePrefix(x, shape))
    return *prefix;
  Builder &builder = Builder::current();
  mlir::Value source = x.value();
  // Only the earlier op may tell the source's sizes, which upstream's reshapes need.
  if (auto earlier = source.getDefiningOp<ir::ReshapeOp>(); earlier && !builder.program.isExported)
    source = earlier.getSource();
  return {builder.compute<ir::ReshapeOp>(builder.tensorType(shape, x.dtype()), source,
                                         builder.valuesOf(shape)),
          x.dtype()};
}

Tensor opaque(const Tensor &x, llvm::ArrayRef<int64_t> hiddenAxes) {
  Shape shape = x.shape();
  for (int64_t axis : hiddenAxes)
    shape[x.axis(axis)] = opaque(x.dim(axis));
  mlir::Value hidden = Builder::current().create<ir::OpaqueOp>(x.value().getType(), x.value());
  return reinterpret({hidden, x.dtype()}, shape);
}

//===----------------------------------------------------------------------===//
// Elementwise operations
//===----------------------------------------------------------------------===//

Shape broadcastShapes(llvm::ArrayRef<Shape> shapes) {
  Builder &builder = Builder::current();
  Shape result;
  for (const Shape &shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    for (auto [joined, given] : llvm::zip(llvm::reverse(result), llvm::reverse(shape))) {
      Size size = builder.resolve(given);
      check(equal(joined, size) | equal(joined, 1) | equal(size, 1),
            "cannot broadcast size {1} against {0}", {joined, size});
      joined = builder.resolve(broadcastOf({joined, size}));
    }
  }
  return result;
}

Scalar Tensor::atBroadcast(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> shape) const {
  if (std::ssize(index) < rank())
    invalid("cannot broadcast {0} to shape {1}", str(), pliant::str(shape));
  Index source(index.take_back(rank()));
  Shape whole = Builder::current().resolve(shape.take_back(rank()));
  for (auto [i, size, extent] : llvm::zip_equal(source, this->shape(), whole))
    if (size != extent)
      i = i * min(max(size - 1, 0), 1); // A step of 0 or 1, chosen at run time.
  return at(source);
}

Tensor mapAll(llvm::ArrayRef<Tensor> operands,
              llvm::function_ref<Scalar(const Scalars &)> function) {
  Shape shape = broadcastShapes(llvm::map_to_vector(operands, std::mem_fn(&Tensor::shape)));
  return generate(shape, [&](const Index &i) {
    return function(
        llvm::map_to_vector<4>(operands, [&](const Tensor &x) { return x.atBroadcast(i, shape); }));
  });
}

Tensor operator-(const Tensor &x) {
  return map([](Scalar element) { return -element; }, x);
}

Tensor cast(const Tensor &x, DType dtype) {
  if (x.dtype() == dtype)
    return x;
  return map([&](Scalar element) { return cast(element, dtype); }, x);
}

Tensor atLeastF32(const Tensor &x) { return cast(x, atLeastF32(x.dtype())); }

} // namespace pliant
