//===- FeatureOps.cpp - Preparing a model's features ----------------------===//
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Views.h"
#include "compiler/builder/ops/Indexing.h"
#include "compiler/builder/ops/Norms.h"
#include "compiler/builder/ops/Tables.h"
#include "compiler/import/onnx/ml/Domain.h"

#include <cmath>

namespace pliant::onnx::ml {

/// Checks that the attribute `name` has one of `values` for all features of `x`, or one for each.
static Tensor perFeature(const Tensor &values, const Tensor &x, llvm::StringRef name) {
  if (values.dim(0) != 1)
    requireEqual(x.dim(-1), values.dim(0),
                 "the input has {0} features, but attribute '" + name.str() + "' has {1} values");
  return castLike(values, x);
}

/// An f64 is rounded only at the end.
static Tensor scaler(Node &node) {
  Tensor x = node.input(0, MinRank{1});
  x = x.dtype() == DType::F64 ? x : cast(x, DType::F32);
  if (node.hasAttr("offset"))
    x = x - perFeature(floatsOf(node, "offset"), x, "offset");
  if (node.hasAttr("scale"))
    x = x * perFeature(floatsOf(node, "scale"), x, "scale");
  return cast(x, DType::F32);
}

/// MAX divides by the largest element, and not by the largest magnitude.
static Tensor normalizer(Node &node) {
  const Tensor x = cast(node.input(0, MinRank{1}), DType::F32);
  const auto p = node.choice<int>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  const Tensor norm = p == 0 ? largest(x, {-1}, KeepDims) : lpNorm(x, p, {-1}, KeepDims);
  return select(equal(norm, 0), x, x / norm);
}

static Tensor binarizer(Node &node) {
  const Tensor x = node.input(0);
  const Tensor number = isFloat(x.dtype()) ? x : cast(x, DType::F64);
  return castLike(number > node.attr("threshold", 0.0), x);
}

static Tensor imputer(Node &node) {
  const Tensor x = node.input(0, MinRank{1});
  const double missingFloat = node.attr("replaced_value_float", 0.0);
  const int64_t missingInteger = node.attr("replaced_value_int64", 0);
  if (!isFloat(x.dtype())) {
    const char *name = "imputed_value_int64s";
    return select(equal(cast(x, DType::I64), missingInteger),
                  perFeature(integersOf(node, name), x, name), x);
  }
  const char *name = "imputed_value_floats";
  const Tensor isMissing = std::isnan(missingFloat) ? map(isNaN, x) : equal(x, missingFloat);
  return select(isMissing, perFeature(floatsOf(node, name), x, name), x);
}

/// The indices may have any shape, and a vector gives a matrix of one row.
static Tensor arrayFeatureExtractor(Node &node) {
  const Tensor x = node.input(0, MinRank{1});
  const Tensor indices = flattened(requireIntegers(node.input(1), "input 1"));
  return gather(x.rank() == 1 ? unsqueeze(x, {0}) : x, indices, -1, BadIndex::Fail);
}

/// Each input is cut or padded to its width.
static Tensor featureVectorizer(Node &node) {
  Tensors parts = node.inputs();
  const Axes widths = node.ints("inputdimensions", parts.size(), 0, 1);
  for (auto [number, part] : llvm::enumerate(parts)) {
    part = part.rank() > 2 ? reshape(part, {part.dim(0), product(after(part.shape(), 1))})
                           : rowsOf(node, number);
    part = pad(cast(part, DType::F32), {0, 0}, {0, widths[number] - part.dim(1)}, 0);
  }
  return concat(parts, 1);
}

static void refuseStrings(Node &node, llvm::StringRef name) {
  if (!node.attrOr(name, Strings()).empty())
    unsupported("attribute '{0}' holds strings, which are not supported", name);
}

/// A float is truncated, and NaN is in no category.
static Tensor oneHotEncoder(Node &node) {
  refuseStrings(node, "cats_strings");
  const Tensor x = node.input(0), categories = integersOf(node, "cats_int64s");
  const Tensor isHot = generate(joined({x.shape(), categories.dim(0)}), [&](const Index &i) {
    const Scalar value = x.at(firstOf(i, x.rank()));
    return equal(cast(value, DType::I64), categories.at(i.back())) & ~isNaN(value);
  });
  if (node.flag("zeros", true))
    return cast(isHot, DType::F32);
  const Tensor isKnown = largest(isHot, {-1});
  return generate(isHot.shape(), [&](const Index &i) {
    const Index place = firstOf(i, x.rank());
    check(isKnown.at(place), "{0} is not among the categories, and 'zeros' is 0",
          {cast(x.at(place), DType::I64).size()});
    return cast(isHot.at(i), DType::F32);
  });
}

/// The 'keys' or the 'values', from the attribute for their type.
static Tensor encoderSide(Node &node, const std::string &side) {
  refuseStrings(node, side + "_strings");
  Tensors given;
  if (node.hasAttr(side + "_int64s"))
    given.push_back(integersOf(node, side + "_int64s"));
  if (node.hasAttr(side + "_floats"))
    given.push_back(floatsOf(node, side + "_floats"));
  if (node.hasAttr(side + "_tensor"))
    given.push_back(node.attr<Constant>(side + "_tensor").build());
  if (given.size() != 1)
    invalid("it needs just one of '{0}_int64s', '{0}_floats' and '{0}_tensor'", side);
  return given.front();
}

static Tensor labelEncoder(Node &node) {
  refuseStrings(node, "classes_strings");
  const Tensor keys = encoderSide(node, "keys"), values = encoderSide(node, "values");
  // Exporters write the defaults of all types.
  node.attrOr("default_string", std::string());
  const Scalar forFloats = node.attr("default_float", -0.0);
  const Scalar forIntegers = node.attr("default_int64", -1);
  Scalar otherwise = isFloat(values.dtype()) ? forFloats : forIntegers;
  if (node.hasAttr("default_tensor"))
    otherwise = node.attr<Constant>("default_tensor").build().item();
  return lookUp(node.input(0), keys, values, cast(otherwise, values.dtype()));
}

static Tensor zipMap(Node &node) {
  const Tensor scores = rowsOf(node);
  const size_t labels = node.attrOr("classlabels_int64s", Axes()).size() +
                        node.attrOr("classlabels_strings", Strings()).size();
  requireEqual(scores.dim(1), labels, "it has scores for {0} classes, but {1} labels");
  return scores;
}

Ops featureOps() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", kAlways, arrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", kAlways, binarizer},
      {"ai.onnx.ml.FeatureVectorizer", kAlways, featureVectorizer},
      {"ai.onnx.ml.Imputer", kAlways, imputer},
      {"ai.onnx.ml.LabelEncoder", kAlways, labelEncoder},
      {"ai.onnx.ml.Normalizer", kAlways, normalizer},
      {"ai.onnx.ml.OneHotEncoder", kAlways, oneHotEncoder},
      {"ai.onnx.ml.Scaler", kAlways, scaler},
      {kZipMap, kAlways, zipMap},
  };
}

} // namespace pliant::onnx::ml
