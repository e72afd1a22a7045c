//===- ReductionOps.cpp - Reductions, windows, sorts and batch norms ------===//

#include "compiler/builder/core/Bits.h"
#include "compiler/builder/core/Control.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Scans.h"
#include "compiler/builder/ops/Sorting.h"
#include "compiler/import/mlir/Elementwise.h"
#include "compiler/import/stablehlo/Body.h"
#include "compiler/import/stablehlo/Window.h"
#include "compiler/ir/Queries.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text::hlo {

/// Whether each element of `x` is its index along `axis`, as an i32 or an i64.
static bool countsAlong(const Tensor &x, int64_t axis) {
  auto formula = x.value().getDefiningOp<ir::GenerateOp>();
  if (!formula || formula.getNumResults() != 1 || bitWidth(x.dtype()) < 32)
    return false;
  mlir::Value element = formula.getBody()->back().getOperand(0);
  if (auto narrowed = element.getDefiningOp<mlir::arith::TruncIOp>())
    element = narrowed.getIn();
  return element == formula.getBody()->getArgument(x.axis(axis));
}

/// Which extremum `combine` finds, if it keeps the first best value, or NaN, and its position.
static std::optional<Extremum> extremumOf(const Combining &combine, const Scalars &initial) {
  std::optional<Extremum> found;
  dryRun([&] {
    auto unknowns = [&] {
      return llvm::map_to_vector<4>(initial,
                                    [](Scalar x) { return cast(opaque(Size(0)), x.dtype()); });
    };
    const Scalars a = unknowns(), b = unknowns(), given = combine(a, b);
    // The builder makes equal ops only once.
    for (Extremum which : {Extremum::Largest, Extremum::Smallest}) {
      const Scalar wins = (which == Extremum::Largest ? a[0] > b[0] : a[0] < b[0]) | isNaN(a[0]);
      const Scalar isFirst = wins | (equal(a[0], b[0]) & (a[1] < b[1]));
      const DType dtype = initial[0].dtype();
      const Scalar worst =
          which == Extremum::Largest ? Scalar::lowest(dtype) : Scalar::highest(dtype);
      if (given[0].value() == select(wins, a[0], b[0]).value() &&
          given[1].value() == select(isFirst, a[1], b[1]).value() &&
          equal(initial[0], worst).knownInteger() == 1)
        found = which;
    }
  });
  return found;
}

/// JAX writes argmax as a reduction of values with their positions, which has no vector form.
static std::optional<Tensors> asArgExtremum(const Node &node, const Combining &combine) {
  const Axes axes = node.integers("dimensions");
  const Tensors operands = combine.operands(0);
  const Scalars initial = combine.elements(combine.count());
  if (axes.size() != 1 || operands.size() != 2 || initial[1].knownInteger() != 0 ||
      !countsAlong(operands[1], axes[0]))
    return std::nullopt;
  const std::optional<Extremum> which = extremumOf(combine, initial);
  const Tensor x = requireShape(operands[0], operands[1].shape(), "an operand of the reduction");
  const Size length = x.dim(axes[0]);
  if (!which || length.range().highest <= 0)
    return std::nullopt;
  auto find = [&] {
    const Tensor positions = argExtremum(x, axes[0], *which, Tie::First, KeepDims);
    return Tensors{squeeze(gatherElements(x, positions, axes[0], BadIndex::Clamp), axes),
                   cast(squeeze(positions, axes), initial[1].dtype())};
  };
  return branch(length > 0, find, [&] {
    const Shape shape = erased(x.shape(), x.axis(axes[0]));
    return Tensors{full(shape, initial[0]), full(shape, initial[1])};
  });
}

static Results reduce(const Node &node) {
  const Combining combine(node, node.region());
  if (std::optional<Tensors> found = asArgExtremum(node, combine))
    return *found;
  return reduceAll(combine.operands(0), node.integers("dimensions"), DropDims,
                   combine.elements(combine.count()),
                   [&](const Scalars &running, const Scalars &next, const Index &) {
                     return combine(running, next);
                   });
}

static Results map(const Node &node) {
  const Shape shape = node.array(0).shape();
  Tensors parts = node.walker.partsOf(node.operands());
  for (Tensor &part : parts)
    part = requireShape(part, shape, "an operand");
  return generateAll(shape, [&](const Index &i) {
    const Scalars results = node.walker.evaluate(
        node.region(), llvm::map_to_vector(parts, [&](const Tensor &x) { return x.at(i); }));
    if (results.empty())
      invalid("its body returns nothing");
    return results;
  });
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

static bool isIdle(const WindowAxis &axis) {
  return axis.size == 1 && axis.stride == 1 && axis.inputDilation == 1 && axis.low == 0 &&
         axis.high == 0;
}

/// JAX writes a running total as a window that is as long as its axis, which would take quadratic
/// time.
static std::optional<Tensor> asScan(const Tensor &x, const Window &window, Scalar initial,
                                    const Combining &combine) {
  if (llvm::count_if(window, isIdle) != x.rank() - 1)
    return std::nullopt;
  const int64_t axis = llvm::find_if_not(window, isIdle) - window.begin();
  const WindowAxis &along = window[axis];
  if (along.size != x.dim(axis) || along.stride != 1 || along.dilation != 1 ||
      along.inputDilation != 1 || along.low + along.high != along.size - 1 ||
      (along.low != 0 && along.high != 0))
    return std::nullopt;
  const bool reverse = along.low == 0;
  const auto step = [&](Scalar running, Scalar next) {
    return (reverse ? combine({next}, {running}) : combine({running}, {next})).front();
  };
  return scan(x, axis, initial, step, {.reverse = reverse});
}

static Results reduceOver(const Window &window, const Combining &combine) {
  const Tensors operands = combine.operands(0);
  const Scalars initial = combine.elements(combine.count());
  if (operands.size() == 1)
    if (const std::optional<Tensor> scanned = asScan(operands[0], window, initial[0], combine))
      return *scanned;
  return reduceWindows(operands, window, initial, combine);
}

static Window windowInAttributes(const Node &node) {
  const auto list = [&](llvm::StringRef name) { return sizesOf(node.integers(name)); };
  return windowOf(node.array(0).rank(), {.sizes = list("window_dimensions"),
                                         .strides = list("window_strides"),
                                         .inputDilations = list("base_dilations"),
                                         .dilations = list("window_dilations"),
                                         .padding = list("padding")});
}

static Results reduceWindow(const Node &node) {
  return reduceOver(windowInAttributes(node), Combining(node, node.region()));
}

static Results dynamicReduceWindow(const Node &node) {
  const Combining combine(node, node.callee("called_computations"));
  const auto list = [&](int64_t i) { return node.sizes(2 * combine.count() + i); };
  return reduceOver(windowOf(node.array(0).rank(), {list(0), list(1), list(2), list(3), list(4)}),
                    combine);
}

static Results selectAndScatter(const Node &node) {
  const Array x = node.array(0);
  const Sliding sliding(x.shape(), windowInAttributes(node));
  const Combining combine(node, node.region(1));
  Tensors sources = combine.operands(1);
  for (Tensor &part : sources)
    part = requireShape(part, sliding.shape(), "the source");

  // The row-major position of each window's choice, or -1 if it covers only padding.
  const Tensor chosen = generate(sliding.shape(), [&](const Index &place) {
    Scalars none = zeroOf(x.dtype()).parts();
    none.push_back(Scalar::integer(-1, DType::I64));
    const auto step = [&](const Index &tap, Scalars best) {
      const auto [index, valid] = sliding.source(place, tap);
      const Scalar position = best.pop_back_val();
      const Number next = x.atIf(valid, index, zeroOf(x.dtype()));
      const Scalar take =
          valid & ((position < 0) | ~holds(node, node.region(0), best, next.parts()));
      best = select(take, next, Number::of(best)).parts();
      best.push_back(select(take, flatten(index, x.shape()), position));
      return best;
    };
    return foldAllOver(sliding.taps(), none, step).back();
  });

  const auto scatter = [&](const Index &, llvm::ArrayRef<Buffer> out) {
    forEachIndex(sliding.shape(), [&](const Index &place) {
      const Size position = chosen.at(place).size();
      when(Scalar(position) >= 0, [&] {
        Scalars old, added;
        for (auto [buffer, source] : llvm::zip_equal(out, sources)) {
          old.push_back(buffer.read(position));
          added.push_back(source.at(place));
        }
        for (auto [buffer, element] : llvm::zip_equal(out, combine(old, added)))
          buffer.write(position, element);
      });
    });
  };
  const Tensors initial = llvm::map_to_vector<4>(
      combine.elements(2), [&](Scalar part) { return full({x.real.count()}, part); });
  return llvm::map_to_vector<4>(update(initial, {}, scatter),
                                [&](const Tensor &part) { return reshape(part, x.shape()); });
}

//===----------------------------------------------------------------------===//
// Sorts
//===----------------------------------------------------------------------===//

static Tensors sortWith(const Node &node, mlir::Region &comparator, mlir::ValueRange operands,
                        int64_t axis) {
  const Shape shape = node.array(0).shape();
  Tensors parts = node.walker.partsOf(operands);
  for (Tensor &part : parts)
    part = requireShape(part, shape, "an operand");
  return sort(parts, axis,
              [&](const Scalars &a, const Scalars &b) { return holds(node, comparator, a, b); });
}

static Results sort(const Node &node) {
  return sortWith(node, node.region(), node.operands(), node.integer("dimension", -1));
}

/// Floats are ranked in their total order, in which -NaN is the least.
static Results takeFirst(const Tensor &x, const Size &k, Extremum first = Extremum::Largest) {
  const Tensor keys =
      pliant::map([](Scalar e) { return isFloat(e.dtype()) ? totalOrderKey(e) : widened(e); }, x);
  const Tensor positions = topK(keys, -1, k, first).positions;
  return Tensors{gatherElements(x, positions, -1, BadIndex::Clamp), cast(positions, DType::I32)};
}

static Results topK(const Node &node) {
  return takeFirst(node.tensor(0), node.integer("k"),
                   node.integer("largest", 1) ? Extremum::Largest : Extremum::Smallest);
}

static Results dynamicTopK(const Node &node) { return takeFirst(node.tensor(0), node.size(1)); }

/// The exact answer meets any target for recall.
static Results approximateTopK(const Node &node) {
  mlir::Region &comparator = node.callee("called_computations");
  const int64_t count = comparator.getNumArguments() / 2, axis = node.integer("reduction_dim");
  const Size k = node.find("top_k") ? node.integer("top_k") : node.size(2 * count);
  if (!node.integer("aggregate_to_topk", 1))
    unsupported("only aggregate_to_topk=True is supported");
  Tensors sorted = sortWith(node, comparator, node.operands(0, count), axis);
  for (Tensor &part : sorted) {
    check(inBounds(k, part.dim(axis) + 1), "cannot take {0} of {1} elements", {k, part.dim(axis)});
    part = narrow(part, axis, 0, requireSize(k, "cannot take {0} elements"));
  }
  return sorted;
}

//===----------------------------------------------------------------------===//
// Batch norms
//===----------------------------------------------------------------------===//

namespace {

/// Works with the features on axis 1, as `perChannel` wants them.
struct BatchNorm {
  explicit BatchNorm(const Node &node)
      : node(node), feature(node.integer("feature_index")), x(inFront(0)), others(axesFrom(0, x)),
        epsilon(node.real("epsilon")) {
    others.erase(others.begin() + 1);
  }

  Tensor inFront(int64_t operand) const {
    const Tensor given = atLeastF32(requireFloats(node.tensor(operand), "an operand"));
    return unsqueeze(moveAxis(given, feature, 0), {0});
  }
  Tensor perFeature(int64_t operand) const {
    return perChannel(node.tensor(operand), x, "operand " + std::to_string(operand));
  }
  Tensor asResult(const Tensor &y) const {
    return cast(moveAxis(squeeze(y, {0}), 0, feature), node.resultDType());
  }
  Tensor asVector(const Tensor &y) const { return cast(squeeze(y, others), node.resultDType()); }
  Tensor normalized(const Moments &moments) const {
    return asResult(standardize(x, moments, epsilon) * perFeature(1) + perFeature(2));
  }

  const Node &node;
  int64_t feature;
  Tensor x;
  Axes others;
  double epsilon;
};

} // namespace

static Results batchNormInference(const Node &node) {
  const BatchNorm norm(node);
  return norm.normalized({norm.perFeature(3), norm.perFeature(4)});
}

static Results batchNormTraining(const Node &node) {
  const BatchNorm norm(node);
  const Moments own = moments(norm.x, norm.others);
  return Tensors{norm.normalized(own), norm.asVector(own.mean), norm.asVector(own.variance)};
}

static Results batchNormGrad(const Node &node) {
  const BatchNorm norm(node);
  const Moments given{norm.perFeature(2), norm.perFeature(3)};
  const Tensor gradient = requireShape(norm.inFront(4), norm.x.shape(), "the gradient");
  const Tensor standard = standardize(norm.x, given, norm.epsilon);
  const Tensor centered = standardizeBackward(gradient, standard, norm.others);
  return Tensors{
      norm.asResult(centered * norm.perFeature(1) * rsqrt(given.variance + norm.epsilon)),
      norm.asVector(sum(gradient * standard, norm.others, KeepDims)),
      norm.asVector(sum(gradient, norm.others, KeepDims))};
}

Ops reductionOps() {
  return {
      {"chlo.top_k", topK},
      {"stablehlo.batch_norm_grad", batchNormGrad},
      {"stablehlo.batch_norm_inference", batchNormInference},
      {"stablehlo.batch_norm_training", batchNormTraining},
      {"stablehlo.custom_call @ApproxTopK", approximateTopK},
      {"stablehlo.custom_call @mhlo.topk", topK},
      {"stablehlo.custom_call @stablehlo.dynamic_approx_top_k", approximateTopK},
      {"stablehlo.custom_call @stablehlo.dynamic_reduce_window", dynamicReduceWindow},
      {"stablehlo.custom_call @stablehlo.dynamic_top_k", dynamicTopK},
      {"stablehlo.map", map},
      {"stablehlo.reduce", reduce},
      {"stablehlo.reduce_window", reduceWindow},
      {"stablehlo.select_and_scatter", selectAndScatter},
      {"stablehlo.sort", sort},
  };
}

} // namespace pliant::text::hlo
