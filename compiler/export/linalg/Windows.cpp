//===- Windows.cpp - Named convolutions and pooling -----------------------===//

#include "compiler/export/linalg/NamedOps.h"
#include "compiler/export/linalg/Roles.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace pliant::exported {

namespace {

/// Its roles are the batch `n`, the group `g`, the channel `c` that is summed over, and the filter
/// `f`. The places along the spatial axes are `012`, and the window's taps `xyz`.
struct WindowOp {
  WindowKind kind;
  StringRef input, window, result;
  Operation *(*create)(ImplicitLocOpBuilder &, ValueRange, Value, Attribute, Attribute);
};

template <typename Op>
Operation *create(ImplicitLocOpBuilder &ops, ValueRange inputs, Value output, Attribute strides,
                  Attribute dilations) {
  return Op::create(ops, output.getType(), inputs, output, strides, dilations);
}

using enum WindowKind;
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

std::optional<Shaped> writeWindow(const Nest &nest, ir::ReduceOp fold, WindowKind kind,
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

} // namespace pliant::exported
