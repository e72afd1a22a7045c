//===- NamedOps.cpp - Products, convolutions and pooling ------------------===//
// Each loop gets a role, which is a letter, and each operand is then spelled by
// the roles of its axes. A named op fits if it spells all its operands so, but for
// the roles that no loop has: those become axes of size 1.
//
//   y[f,0,1] += x[c,0+x,1+y] * w[f,c,x,y]     fits  "nc01", "fcxy" -> "nf01"
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/NamedOps.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

/// Named ops convert each element to the type of the result, and take integers as signed.
static std::optional<Read> operandOf(const Nest &nest, Value element) {
  Operation *op = element.getDefiningOp();
  if (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::SIToFPOp>(op))
    element = op->getOperand(0);
  return nest.isInvariant(element) || element.getType().isInteger(1) ? std::nullopt
                                                                     : nest.readOf(element);
}

namespace {

/// A letter for each loop of a nest. Those with a single trip have a blank.
struct Roles {
  explicit Roles(const Nest &nest) : nest(nest), letters(nest.loops.size(), ' ') {}

  std::string spell(ArrayRef<unsigned> loops) const {
    std::string spelling;
    for (const unsigned loop : loops)
      spelling += letters[loop];
    return spelling;
  }

  /// Those of `loops` that have `role`.
  SmallVector<unsigned> among(ArrayRef<unsigned> loops, char role) const {
    return llvm::filter_to_vector(loops, [&](unsigned loop) { return letters[loop] == role; });
  }

  SmallVector<unsigned> all(char role) const {
    return among(llvm::to_vector(llvm::seq<unsigned>(letters.size())), role);
  }

  /// Whether going through `loops` in order is going through the roles of `layout`, each of which
  /// merges all its loops.
  bool fits(ArrayRef<unsigned> loops, StringRef layout) const {
    SmallVector<unsigned> expected;
    for (const char role : layout)
      expected.append(all(role));
    return loops == ArrayRef(expected);
  }

  Sizes shapeOf(StringRef layout) const {
    return llvm::map_to_vector<4>(layout,
                                  [&](char role) { return product(nest.extentsOf(all(role))); });
  }

  const Nest &nest;
  std::string letters;
};

} // namespace

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

namespace {

/// The sum of `a` times `b`, neither of which is read through a window.
struct Product {
  const Nest &nest;
  Read a, b;
  SmallVector<unsigned> ofA = *a.order(), ofB = *b.order(), ofResult = nest.spanningLoops();

  bool isContraction() const {
    auto isRead = [&](unsigned loop) {
      const int readers = llvm::is_contained(ofA, loop) + llvm::is_contained(ofB, loop);
      return nest.loops[loop].isReduction ? readers == 2
                                          : readers > 0 || nest.loops[loop].extent == 1;
    };
    return llvm::all_of(llvm::seq<unsigned>(nest.loops.size()), isRead);
  }

  /// The first `batched` loops of the result count as the batch, even if only one factor has them.
  Roles rolesWith(size_t batched) const {
    Roles roles(nest);
    for (const unsigned loop : ofA)
      roles.letters[loop] = nest.loops[loop].isReduction ? 'k' : 'm';
    for (const unsigned loop : ofB)
      if (!nest.loops[loop].isReduction)
        roles.letters[loop] = roles.letters[loop] == 'm' ? 'b' : 'n';
    for (const unsigned loop : ArrayRef(ofResult).take_front(batched))
      roles.letters[loop] = 'b';
    return roles;
  }

  std::optional<Shaped> asMatmul(const Roles &roles, Start start) const;
  std::optional<Shaped> asContract(Start start) const;
};

} // namespace

/// For the loops `all`, the maps of operands with these `layouts`.
static ArrayAttr mapsOf(Builder &builder, StringRef all, ArrayRef<StringRef> layouts) {
  return builder.getAffineMapArrayAttr(llvm::map_to_vector(layouts, [&](StringRef layout) {
    const auto loops =
        llvm::map_to_vector(layout, [&](char it) -> unsigned { return all.find(it); });
    return AffineMap::getMultiDimMapWithTargets(all.size(), loops, builder.getContext());
  }));
}

std::optional<Shaped> Product::asMatmul(const Roles &roles, Start start) const {
  const bool hasBatch = roles.letters.find('b') != std::string::npos;
  auto firstFit = [&](ArrayRef<unsigned> loops, std::initializer_list<StringRef> layouts) {
    const StringRef *found =
        llvm::find_if(layouts, [&](StringRef it) { return roles.fits(loops, it); });
    return found == layouts.end() ? StringRef() : *found;
  };
  const StringRef left =
      hasBatch ? firstFit(ofA, {"bmk", "bkm", "mk"}) : firstFit(ofA, {"mk", "km"});
  const StringRef right =
      hasBatch ? firstFit(ofB, {"bkn", "bnk", "kn"}) : firstFit(ofB, {"kn", "nk"});
  const StringRef result = firstFit(ofResult, {hasBatch ? "bmn" : "mn"});
  auto expands = [&](char role) { return canExpandInto(nest.extentsOf(roles.all(role))); };
  if (left.empty() || right.empty() || result.empty() || !llvm::all_of(result, expands))
    return std::nullopt;

  Writer &writer = nest.writer;
  const Values factors{reshape(writer, nest.fetch(a), roles.shapeOf(left)).value,
                       reshape(writer, nest.fetch(b), roles.shapeOf(right)).value};
  const Shaped sums = start(roles.shapeOf(result));
  Operation *op =
      hasBatch ? linalg::BatchMatmulOp::create(writer.ops, factors, sums.value).getOperation()
               : linalg::MatmulOp::create(writer.ops, factors, sums.value);
  op->setAttr("indexing_maps",
              mapsOf(writer.ops, hasBatch ? "bmnk" : "mnk", {left, right, result}));
  return Shaped{op->getResult(0), sums.shape};
}

std::optional<Shaped> Product::asContract(Start start) const {
  if (!nest.loops.back().isReduction)
    return std::nullopt;
  // Here each loop has a letter of its own.
  Roles roles(nest);
  std::string all;
  for (auto [number, loop] : llvm::enumerate(nest.loops))
    if (loop.extent != 1)
      all += roles.letters[number] = static_cast<char>('!' + number);

  Writer &writer = nest.writer;
  const Values factors{reshape(writer, nest.fetch(a), nest.extentsOf(ofA)).value,
                       reshape(writer, nest.fetch(b), nest.extentsOf(ofB)).value};
  const Shaped sums = start(nest.extentsOf(ofResult));
  const ArrayAttr maps =
      mapsOf(writer.ops, all, {roles.spell(ofA), roles.spell(ofB), roles.spell(ofResult)});
  return Shaped{
      linalg::ContractOp::create(writer.ops, sums.value.getType(), factors, sums.value, maps)
          ->getResult(0),
      sums.shape};
}

static std::optional<Shaped> writeProduct(const Nest &nest, const Read &a, const Read &b,
                                          Start start) {
  if (!a.order() || !b.order())
    return std::nullopt;
  const Product products[] = {{nest, a, b}, {nest, b, a}};
  if (!products[0].isContraction())
    return std::nullopt;
  const size_t rank = products[0].ofResult.size();
  for (const size_t batched : {size_t{0}, rank - std::min<size_t>(rank, 2)})
    for (const Product &product : products)
      if (std::optional<Shaped> result = product.asMatmul(product.rolesWith(batched), start))
        return result;
  return products[0].asContract(start);
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

namespace {

/// What a fold makes of each element under its window.
enum class Kind : uint8_t { Convolve, Sum, Max, Min };

/// Its roles are the batch `n`, the group `g`, the channel `c` that is summed over, and the filter
/// `f`. The places along the spatial axes are `012`, and the window's taps `xyz`.
struct WindowOp {
  Kind kind;
  StringRef input, window, result;
  Operation *(*create)(ImplicitLocOpBuilder &, ValueRange, Value, Attribute, Attribute);
};

template <typename Op>
Operation *create(ImplicitLocOpBuilder &ops, ValueRange inputs, Value output, Attribute strides,
                  Attribute dilations) {
  return Op::create(ops, output.getType(), inputs, output, strides, dilations);
}

using enum Kind;
constexpr WindowOp kWindowOps[] = {
    {Convolve, "nc0", "fcx", "nf0", create<linalg::Conv1DNcwFcwOp>},
    {Convolve, "n0c", "xcf", "n0f", create<linalg::Conv1DNwcWcfOp>},
    {Convolve, "nc01", "fcxy", "nf01", create<linalg::Conv2DNchwFchwOp>},
    {Convolve, "n01c", "xycf", "n01f", create<linalg::Conv2DNhwcHwcfOp>},
    {Convolve, "n01c", "fxyc", "n01f", create<linalg::Conv2DNhwcFhwcOp>},
    {Convolve, "nc012", "fcxyz", "nf012", create<linalg::Conv3DNcdhwFcdhwOp>},
    {Convolve, "n012c", "xyzcf", "n012f", create<linalg::Conv3DNdhwcDhwcfOp>},
    {Convolve, "ng0", "gx", "ng0", create<linalg::DepthwiseConv1DNcwCwOp>},
    {Convolve, "n0g", "xg", "n0g", create<linalg::DepthwiseConv1DNwcWcOp>},
    {Convolve, "ng01", "gxy", "ng01", create<linalg::DepthwiseConv2DNchwChwOp>},
    {Convolve, "n01g", "xyg", "n01g", create<linalg::DepthwiseConv2DNhwcHwcOp>},
    {Convolve, "n01g", "xygf", "n01gf", create<linalg::DepthwiseConv2DNhwcHwcmOp>},
    {Convolve, "n012g", "xyzg", "n012g", create<linalg::DepthwiseConv3DNdhwcDhwcOp>},
    {Convolve, "ngc01", "gfcxy", "ngf01", create<linalg::Conv2DNgchwGfchwOp>},
    {Sum, "ng0", "x", "ng0", create<linalg::PoolingNcwSumOp>},
    {Max, "ng0", "x", "ng0", create<linalg::PoolingNcwMaxOp>},
    {Sum, "n0g", "x", "n0g", create<linalg::PoolingNwcSumOp>},
    {Max, "n0g", "x", "n0g", create<linalg::PoolingNwcMaxOp>},
    {Min, "n0g", "x", "n0g", create<linalg::PoolingNwcMinOp>},
    {Sum, "ng01", "xy", "ng01", create<linalg::PoolingNchwSumOp>},
    {Max, "ng01", "xy", "ng01", create<linalg::PoolingNchwMaxOp>},
    {Sum, "n01g", "xy", "n01g", create<linalg::PoolingNhwcSumOp>},
    {Max, "n01g", "xy", "n01g", create<linalg::PoolingNhwcMaxOp>},
    {Min, "n01g", "xy", "n01g", create<linalg::PoolingNhwcMinOp>},
    {Sum, "n012g", "xyz", "n012g", create<linalg::PoolingNdhwcSumOp>},
    {Max, "n012g", "xyz", "n012g", create<linalg::PoolingNdhwcMaxOp>},
    {Min, "n012g", "xyz", "n012g", create<linalg::PoolingNdhwcMinOp>}};

/// A reading of `input` as a batch of images, whose spatial axes start at `first`.
struct Sliding {
  Sliding(const Nest &nest, const Read &read, size_t first)
      : roles(nest), input(read), first(first), strides(read.positions.size() - 2, 1),
        dilations(strides) {
    for (const unsigned loop : nest.spanningLoops())
      roles.letters[loop] = 'f';
    for (auto [axis, position] : llvm::enumerate(input.positions)) {
      const size_t spatial = axis - first;
      if (spatial < strides.size())
        addSpatialAxis(spatial, position);
      else
        addOtherAxis(axis == 0, position);
    }
  }

  void addSpatialAxis(size_t number, Position &position) {
    position.areDigits = false;
    for (const auto &[loop, distance] : position.steps) {
      const bool isTap = roles.nest.loops[loop].isReduction;
      const char role = (isTap ? "xyz" : "012")[number];
      isValid &= distance.constant() > 0 && roles.all(role).empty();
      (isTap ? dilations : strides)[number] = distance.constant().value_or(0);
      assign(loop, role);
    }
    ofInput.append(roles.all("012"[number]));
    slides |= position.steps.size() == 2;
  }

  void addOtherAxis(bool isBatch, const Position &position) {
    isValid &= position.areDigits;
    for (const Position::Step &step : position.steps) {
      const bool isSummed = roles.nest.loops[step.loop].isReduction;
      isValid &= !(isBatch && isSummed);
      assign(step.loop, isBatch ? 'n' : isSummed ? 'c' : 'g');
      ofInput.push_back(step.loop);
    }
  }

  void assign(unsigned loop, char role) {
    isValid &= StringRef(" f").contains(roles.letters[loop]);
    roles.letters[loop] = role;
  }

  /// `filter` is null for pooling.
  bool fits(const WindowOp &op, const Read *filter) const {
    SmallVector<unsigned> ofWindow;
    if (filter)
      ofWindow = *filter->order();
    else
      for (auto [number, loop] : llvm::enumerate(roles.nest.loops))
        if (loop.isReduction)
          ofWindow.push_back(number);
    auto hasRole = [&](unsigned loop) {
      return roles.nest.loops[loop].extent == 1 ||
             (op.input + op.window).str().find(roles.letters[loop]) != std::string::npos;
    };
    return isValid && llvm::count_if(op.input, llvm::isDigit) == std::ssize(strides) &&
           (op.input[1] == '0') == (first == 1) && roles.fits(ofInput, op.input) &&
           roles.fits(ofWindow, op.window) && roles.fits(roles.nest.spanningLoops(), op.result) &&
           llvm::all_of(llvm::seq<unsigned>(roles.letters.size()), hasRole);
  }

  Shaped write(const WindowOp &op, const Read *filter, Start start) const {
    const Nest &nest = roles.nest;
    Writer &writer = nest.writer;
    const Shaped image = nest.fetch(input);
    Sizes shape = roles.shapeOf(op.input);
    for (auto [size, role] : llvm::zip_equal(shape, op.input))
      if (llvm::isDigit(role))
        size = image.shape[first + (role - '0')];
    const Sizes taps = roles.shapeOf(op.window);
    const Values inputs{reshape(writer, image, shape).value,
                        filter ? reshape(writer, nest.fetch(*filter), taps).value
                               : empty(writer, taps, elementTypeOf(image.value)).value};
    const Shaped result = start(roles.shapeOf(op.result));
    return {op.create(writer.ops, inputs, result.value, writer.ops.getI64TensorAttr(strides),
                      writer.ops.getI64TensorAttr(dilations))
                ->getResult(0),
            result.shape};
  }

  Roles roles;
  Read input;
  size_t first;
  SmallVector<int64_t> strides, dilations;
  SmallVector<unsigned> ofInput;
  bool isValid = true;
  /// Whether some axis has both places and taps.
  bool slides = false;
};

} // namespace

static std::optional<Shaped> writeWindow(const Nest &nest, ir::ReduceOp fold, Kind kind,
                                         const Read &input, const Read *filter, Start start) {
  const size_t rank = input.positions.size();
  if (rank < 3 || rank > 5 || (filter && !filter->order()))
    return std::nullopt;
  // A convolution of 1x1 slides no window, but its fold still has an axis for each tap.
  const bool hasTaps =
      filter && filter->positions.size() == rank && fold.getSizes().size() == rank - 1;
  for (const size_t first : {2, 1}) {
    const Sliding sliding(nest, input, first);
    for (const WindowOp &op : kWindowOps)
      if (op.kind == kind && (sliding.slides || hasTaps) && sliding.fits(op, filter))
        return sliding.write(op, filter, start);
  }
  return std::nullopt;
}

std::optional<Shaped> writeNamedOp(const Nest &nest, ir::ReduceOp fold, Start start) {
  Operation *combiner = fold.getNumResults() == 1 ? combinerOf(fold, 0) : nullptr;
  if (!combiner)
    return std::nullopt;
  const Value term = termOf(fold, 0);
  const bool isSum = isa<arith::AddFOp, arith::AddIOp>(combiner);
  if (const std::optional<Read> input = operandOf(nest, term)) {
    const bool isMax = isa<arith::MaximumFOp, arith::MaxSIOp>(combiner);
    if (!isSum && !isMax && !isa<arith::MinimumFOp, arith::MinSIOp>(combiner))
      return std::nullopt;
    return writeWindow(nest, fold, isSum ? Sum : isMax ? Max : Min, *input, nullptr, start);
  }

  Operation *product = term.getDefiningOp();
  if (!isSum || !isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return std::nullopt;
  const std::optional<Read> a = operandOf(nest, product->getOperand(0));
  const std::optional<Read> b = operandOf(nest, product->getOperand(1));
  if (!a || !b)
    return std::nullopt;
  if (std::optional<Shaped> result = writeWindow(nest, fold, Convolve, *a, &*b, start))
    return result;
  return writeProduct(nest, *a, *b, start);
}

} // namespace pliant::exported
