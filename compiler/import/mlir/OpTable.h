//===- OpTable.h - The ops of StableHLO, linalg and their companions ------===//
// An op can be met in two places. In a function, its operands are tensors. In
// the body of a reduction or a `linalg.generic`, they are single elements, and
// it becomes part of a formula. A row says what the op does in either, or both.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/mlir/Node.h"

namespace pliant::text {

/// The parts of all results, end to end; see Types.h.
struct Results {
  Results() = default;
  Results(const Tensor &tensor) : parts{tensor} {}
  Results(const Array &array) : parts(array.parts()) {}
  Results(Tensors parts) : parts(std::move(parts)) {}

  Tensors parts;
};

/// The same for results that are single elements.
struct Elements {
  Elements() = default;
  Elements(Scalar scalar) : parts{scalar} {}
  Elements(const Size &size) : parts{size} {}
  Elements(const Number &number) : parts(number.parts()) {}
  Elements(Scalars parts) : parts(std::move(parts)) {}

  Scalars parts;
};

struct Op {
  std::string name;
  /// If there is none, `onElements` serves in a function too.
  std::function<Results(const Node &)> onTensors;
  std::function<Elements(const Node &)> onElements;

  bool isTerminator() const { return !onTensors && !onElements; }
};

using Ops = std::vector<Op>;

/// Null if there is none.
const Op *findOp(llvm::StringRef name);
/// The name of an op's row. That of a custom call includes its target, and all of linalg's
/// structured ops share one.
std::string rowNameOf(mlir::Operation *op);

/// The row of an op that the op around it interprets.
inline Op terminator(const std::string &name) { return {name}; }

// The families, each in the file of its name.
Ops checkOps();
Ops functionOps();
namespace hlo {
Ops controlOps();
Ops elementwiseOps();
Ops indexingOps();
Ops mhloOps();
Ops productOps();
Ops quantizedOps();
Ops randomOps();
Ops reductionOps();
Ops shapeOps();
/// The row that serves an op of MHLO. Any other name stays as it is.
std::string rowNameForMhlo(llvm::StringRef name);
/// Puts `uniform_dequantize` before and `uniform_quantize` after each op that computes with what
/// codes stand for, so that its row sees only floats.
void expandQuantizedOps(mlir::ModuleOp module);
} // namespace hlo
namespace tosa {
Ops dialectOps();
/// Makes each `!tosa.shape` a vector, and each i48 an i64.
void replaceTypes(mlir::ModuleOp module);
} // namespace tosa
namespace upstream {
Ops arithOps();
Ops ireeOps();
Ops linalgExtOps();
Ops scfOps();
Ops shapeDialectOps();
Ops structuredOps();
Ops tensorOps();
bool isStructured(mlir::Operation *op);
} // namespace upstream

} // namespace pliant::text
