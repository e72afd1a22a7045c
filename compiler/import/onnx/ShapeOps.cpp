//===- ShapeOps.cpp - Constants, shapes and rearrangements ----------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/LinearAlgebra.h"
#include "compiler/builder/ops/RunTimeAxes.h"
#include "compiler/import/onnx/OpTable.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::onnx {

template <typename Numbers>
static Tensor constantVector(const Numbers &numbers, DType dtype) {
  std::string bytes(reinterpret_cast<const char *>(numbers.data()), numbers.size_in_bytes());
  return constant(dtype, {std::ssize(numbers)}, Bytes::owning(std::move(bytes)));
}

static Tensor literal(Node &node) {
  constexpr llvm::StringRef kForms[] = {"value",        "sparse_value", "value_int",
                                        "value_ints",   "value_float",  "value_floats",
                                        "value_string", "value_strings"};
  if (llvm::count_if(kForms, [&](llvm::StringRef form) { return node.hasAttr(form); }) > 1)
    invalid("it has more than one value");
  if (node.hasAttr("value_int"))
    return full({}, Scalar::integer(node.attr<int64_t>("value_int"), DType::I64));
  if (node.hasAttr("value_float"))
    return full({}, Scalar::floating(node.attr<double>("value_float"), DType::F32));
  if (node.hasAttr("value_ints"))
    return constantVector(node.attr<Axes>("value_ints"), DType::I64);
  if (node.hasAttr("value_floats"))
    return constantVector(llvm::to_vector_of<float>(node.attr<Floats>("value_floats")), DType::F32);
  if (node.hasAttr("value_string") || node.hasAttr("value_strings"))
    unsupported("strings are not supported");
  return node.attr<Constant>(node.hasAttr("sparse_value") ? "sparse_value" : "value").build();
}

static Tensor constantOfShape(Node &node) {
  Shape shape = requireSizes(node.input(0).sizes());
  if (!node.hasAttr("value"))
    return zeros(shape, DType::F32);
  return full(shape, node.attr<Constant>("value").build().item());
}

static Tensor eyeLike(Node &node) {
  Tensor x = node.input(0, Rank{2});
  return eye(x.dim(0), x.dim(1), node.dtype("dtype", x.dtype()), node.attr("k", 0));
}

static Tensor range(Node &node) {
  auto bound = [&](size_t input) {
    Tensor x = node.input(input);
    bool isPrecise =
        atLeastF32(x.dtype()) != x.dtype() && node.dtype("stash_type", DType::F32) == DType::F64;
    return (isPrecise ? cast(x, DType::F64) : atLeastF32(x)).item();
  };
  Scalars bounds{bound(0), bound(1), bound(2)};
  return castLike(arange(bounds[0], bounds[1], bounds[2]), node.input(0));
}

static Tensor shape(Node &node) {
  Tensor x = node.input(0);
  auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  int64_t start = clamped(node.attr("start", 0)), end = clamped(node.attrOr("end", x.rank()));
  return vectorOf(after(firstOf(x.shape(), end), std::min(start, end)));
}

/// In a Reshape's target, 0 stands for `original`, the input's size on the same axis.
static Size copyIfZero(const Size &target, const Size &original) {
  if (target.constant() || target.range().lowest < 0)
    return selectSize(equal(target, 0), original, target);
  // This target was computed from sizes. Choosing at run time would hide it from the size algebra,
  // for the sake of a case that no exporter intends, so that case is refused instead.
  if (!exactQuotient(original, target))
    check(notEqual(target, 0) | equal(original, 0),
          "a computed size of 0 would stand for the input's size of {0}; set 'allowzero'",
          {original});
  return target;
}

static Tensor reshape(Node &node) {
  Tensor x = node.input(0);
  Sizes target = node.input(1).sizes();
  if (!node.flag("allowzero"))
    for (auto [size, original] : llvm::zip(target, x.shape()))
      size = copyIfZero(size, original);
  return reshapeInferring(x, target);
}

static Tensor flatten(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.attr("axis", 1);
  if (axis != x.rank())
    axis = x.axis(axis);
  return reshape(x, {product(firstOf(x.shape(), axis)), product(after(x.shape(), axis))});
}

static Tensor squeeze(Node &node) {
  Tensor x = node.input(0);
  if (std::optional<Sizes> axes = node.list("axes", 1); axes && !axes->empty())
    return squeezeAt(x, *axes);
  Axes ones;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (node.decide(equal(x.dim(axis), 1)))
      ones.push_back(axis);
  return squeeze(x, ones);
}

static Sizes requiredList(Node &node, llvm::StringRef attribute, size_t index) {
  std::optional<Sizes> list = node.list(attribute, index);
  if (!list)
    invalid("'{0}' is missing", attribute);
  return *list;
}

static Tensor unsqueeze(Node &node) {
  return unsqueezeAt(node.input(0), requiredList(node, "axes", 1));
}

static Tensor transpose(Node &node) {
  Tensor x = node.input(0);
  return transpose(x, node.attrOr("perm", Axes(llvm::to_vector(llvm::reverse(axesFrom(0, x))))));
}

static Tensor expand(Node &node) {
  Tensor x = node.input(0);
  Shape shape = broadcastShapes({x.shape(), requireSizes(node.input(1).sizes())});
  return generate(shape, [&](const Index &i) { return x.atBroadcast(i, shape); });
}

static Tensor concatenation(Node &node) {
  return concat(node.inputs(), node.attr<int64_t>("axis"));
}

static Tensors split(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.attr("axis", 0);
  int64_t count = std::max<int64_t>(static_cast<int64_t>(node.outputCount()), 1);
  if (node.attrOr("num_outputs", count) != count)
    invalid("attribute 'num_outputs' is {0}, but the node has {1} outputs",
            node.attr<int64_t>("num_outputs"), count);
  if (node.has(1) && node.input(1).count() != 0) {
    if (node.hasAttr("split"))
      invalid("it has its lengths both as an attribute and as an input");
    Tensor lengths = requireIntegers(flattened(node.input(1)), "the lengths");
    lengths = requireShape(lengths, {count}, "the lengths");
    return split(x, axis, llvm::map_to_vector(llvm::seq(count), [&](int64_t piece) {
                   return lengths.at({piece}).size();
                 }));
  }
  if (node.hasAttr("split") && !node.attr<Axes>("split").empty()) {
    const Axes &lengths = node.attr<Axes>("split");
    if (std::ssize(lengths) != count)
      invalid("attribute 'split' has {0} lengths, but the node has {1} outputs", lengths.size(),
              count);
    return split(x, axis, sizesOf(lengths));
  }
  // Since opset 18, the last piece may be shorter.
  Sizes lengths(count, ceilDiv(x.dim(axis), count));
  if (node.opset() >= 18)
    lengths.back() = x.dim(axis) - lengths.front() * (count - 1);
  return split(x, axis, lengths);
}

static Sizes firstAxes(size_t count) { return llvm::to_vector_of<Size, 4>(llvm::seq(count)); }

/// One of a Slice's lists, with an entry for each axis.
static Sizes sliceList(Node &node, llvm::StringRef attribute, size_t input, const Sizes &defaults) {
  std::optional<Sizes> axes = node.list("axes", 3);
  if (!node.has(input)) {
    Sizes given = requiredList(node, attribute, input);
    return spreadOverAxes(given, axes.value_or(firstAxes(given.size())), defaults);
  }
  Tensor list = cast(flattened(requireIntegers(node.input(input), attribute)), DType::I64);
  Size length = requireEqual(list.count(), axes ? axes->size() : node.input(1).count(),
                             "found {0} " + attribute.str() + " for {1} axes");
  if (axes)
    return spreadOverAxes(requireShape(list, {length}, attribute.str()).sizes(), *axes, defaults);
  // The list is for the first axes, so its length need not be known.
  check(length <= defaults.size(), "{0} axes are too many for rank {1}", {length, defaults.size()});
  Sizes entries = defaults;
  for (auto [axis, entry] : llvm::enumerate(entries))
    entry = list.atIf(axis < length, {axis}, entry).size();
  return entries;
}

static Tensor slice(Node &node) {
  Tensor x = node.input(0);
  Sizes ones(x.rank(), 1);
  Sizes starts = sliceList(node, "starts", 1, Sizes(x.rank(), 0));
  Sizes ends = sliceList(node, "ends", 2, x.shape());
  Sizes steps = node.has(4) ? sliceList(node, "steps", 4, ones) : ones;

  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Size start = starts[axis];
    if (start == 0 && ends[axis] == x.dim(axis) && steps[axis] == 1)
      continue;
    // Unlike Python, ONNX lets a backward slice that starts before the first element include it.
    if (!provablyLess(0, steps[axis]) && !provablyAtMost(-1, start))
      start = max(start, -x.dim(axis));
    x = slice(x, axis, start, ends[axis], steps[axis]);
  }
  return x;
}

static Tensor pad(Node &node) {
  Tensor x = node.input(0);
  Sizes pads = requiredList(node, "pads", 1);
  Sizes axes = node.list("axes", 3).value_or(firstAxes(x.rank()));
  int64_t count = std::ssize(axes);
  if (std::ssize(pads) != 2 * count)
    invalid("found {0} pads for {1} axes", pads.size(), count);
  Sizes low = spreadOverAxes(firstOf(pads, count), axes, Sizes(x.rank(), 0));
  Sizes high = spreadOverAxes(after(pads, count), axes, Sizes(x.rank(), 0));

  using enum Border;
  if (auto border = node.choice<std::optional<Border>>(
          "mode",
          {{"constant", std::nullopt}, {"edge", Edge}, {"reflect", Reflect}, {"wrap", Wrap}}))
    return extend(x, low, high, *border);
  bool hasValue = node.has(2) && node.input(2).count() != 0;
  return pad(x, low, high,
             cast(hasValue ? node.input(2).item() : node.attr("value", 0.0), x.dtype()));
}

static Tensor centerCropPad(Node &node) {
  Tensor x = node.input(0);
  Sizes axes = sizesOf(node.attrOr("axes", axesFrom(0, x)));
  Sizes low, high;
  for (auto [from, to] :
       llvm::zip(x.shape(), spreadOverAxes(requireSizes(node.input(1).sizes()), axes, x.shape()))) {
    low.push_back(floorDiv(max(to - from, 0), 2) - floorDiv(max(from - to, 0), 2));
    high.push_back(to - from - low.back());
  }
  return pad(x, low, high, 0);
}

static bool isDepthFirst(Node &node) {
  return node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
}

static Tensor depthToSpace(Node &node) {
  Tensor x = node.input(0, Rank{4});
  int64_t block = node.positive("blocksize");
  Size n = x.dim(0), c = floorDiv(x.dim(1), block * block), h = x.dim(2), w = x.dim(3);
  Tensor blocks = isDepthFirst(node)
                      ? transpose(reshape(x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2})
                      : transpose(reshape(x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {n, c, h * block, w * block});
}

static Tensor spaceToDepth(Node &node) {
  Tensor x = node.input(0, Rank{4});
  int64_t block = node.positive("blocksize");
  Size n = x.dim(0), c = x.dim(1), h = floorDiv(x.dim(2), block), w = floorDiv(x.dim(3), block);
  Axes order = isDepthFirst(node) ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  Tensor blocks = transpose(reshape(x, {n, c, h, block, w, block}), order);
  return reshape(blocks, {n, c * block * block, h, w});
}

Ops shapeOps() {
  return {
      {"Constant", SinceOpset{1}, literal},
      {"ConstantOfShape", SinceOpset{9}, constantOfShape},
      {"EyeLike", SinceOpset{9}, eyeLike},
      {"Range", SinceOpset{11}, range},
      {"Identity", SinceOpset{1}, [](Node &node) { return node.value(0); }},
      {"Shape", SinceOpset{1}, shape},
      {"Size", SinceOpset{1}, [](Node &node) { return full({}, node.input(0).count()); }},
      {"Reshape", SinceOpset{5}, reshape},
      {"Flatten", SinceOpset{1}, flatten},
      {"Squeeze", SinceOpset{1}, squeeze},
      {"Unsqueeze", SinceOpset{1}, unsqueeze},
      {"Transpose", SinceOpset{1}, transpose},
      {"Expand", SinceOpset{8}, expand},
      {"Tile", SinceOpset{6},
       [](Node &node) { return tile(node.input(0), node.input(1).sizes()); }},
      {"Concat", SinceOpset{4}, concatenation},
      {"Split", SinceOpset{2}, split},
      {"Slice", SinceOpset{1}, slice},
      {"Pad", SinceOpset{2}, pad},
      {"CenterCropPad", SinceOpset{18}, centerCropPad},
      {"DepthToSpace", SinceOpset{1}, depthToSpace},
      {"SpaceToDepth", SinceOpset{1}, spaceToDepth},
  };
}

} // namespace pliant::onnx
