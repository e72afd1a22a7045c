//===- Encodings.h - Recognizing quantized numbers by their formula -------===//
// No pass knows a format's operators. A number is *encoded* if its formula is
//
//   guard ? (code - zero) * scales + offset : 0
//
// where the code is an integer with at most 256 values, and any other part may be
// missing. In place of `code - zero` there may be `codebook[code]`. How the code is taken out of
// its bytes does not matter.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/ir/Program.h"
#include "compiler/transforms/Restatement.h"

#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace pliant {

/// Integers among these count as signed.
struct Encoded {
  mlir::Value code;
  Range range;
  mlir::Value zero, offset, guard;
  /// A vector of up to 16 floats. If there is one, the code picks from it, and has no zero point.
  mlir::Value codebook;
  llvm::SmallVector<mlir::Value, 1> scales;

  /// The zero point, the scales and the offset.
  llvm::SmallVector<mlir::Value> parameters() const;
  /// In f32.
  Scalar zeroAt(Restatement &at) const;
  Scalar scaleAt(Restatement &at) const;
  bool fitsNibble() const { return range.highest - range.lowest < 16; }
};

/// It remembers the weights that it has read, and may be kept while the IR changes.
class Encodings {
public:
  explicit Encodings(const Program &program) : weights(program.weights) {}

  std::optional<Encoded> of(mlir::Value value);
  /// Bounds on `number`, if it is seen to be an integer, whatever its type. Null is 0.
  std::optional<Range> rangeOf(mlir::Value number);

private:
  /// A float that is an integer has the bounds of an i32.
  using Bounds = std::optional<mlir::ConstantIntRanges>;

  std::optional<Encoded> decompose(mlir::Operation *op);
  Bounds boundsOf(mlir::Value number, int depth);
  Bounds boundsOfElements(mlir::Value tensor, int depth);

  const WeightTable &weights;
  llvm::DenseMap<std::pair<int64_t, mlir::Type>, Bounds> contents;
};

/// The integer that `number` was widened or converted from, if it was, and otherwise itself.
Scalar unconverted(Scalar number);

} // namespace pliant
