//===- SumCodes.cpp - Multiply codes, and decode their sum ----------------===//
// If both factors of a sum are encoded, by parameters that all its terms share, the
// bytes are multiplied as they are, and exactly. The rest moves into the epilogue:
//
//   sum (a - za) sa (b - zb) sb  =  (sum a b  -  za sum (b - zb)  -  zb sum a) sa sb
//
// The two new sums are formulas of their own, and that of a weight is folded. Padding
// becomes the zero point. A contraction's bytes also get the signs that the target's
// instruction takes, which only moves their zero points by 128.
//
// Expects: decodings inlined, and contractions found.
// Ensures: each contraction in i32 has bytes for factors.
// Leaves:  a sum of floats that i32 might not hold, and a contraction with 4-bit
//          weights, which are kept that narrow.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/ir/Contraction.h"
#include "compiler/ir/Pick.h"
#include "compiler/transforms/FindContractions.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Restatement.h"
#include "compiler/transforms/codes/Encodings.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

using mlir::Operation, mlir::Value;

namespace {

/// One factor as a byte of either sign, less a zero point.
struct ByteFactor {
  /// Makes the bytes of `dtype`, and the zero point 0 if it can.
  void readAs(DType wanted) {
    dtype = wanted;
    const int64_t lowest = isSigned(dtype) ? -128 : 0;
    auto fits = [&](int64_t by) { return bytes.within(lowest - by, lowest + 255 - by); };
    const bool isCentered = zeros.lowest == zeros.highest && fits(-zeros.lowest);
    shift = isCentered ? -zeros.lowest : fits(0) ? 0 : isSigned(dtype) ? -128 : 128;
  }

  bool hasZero() const { return !zeros.within(-shift, -shift); }
  /// The largest magnitude of a code less its zero point.
  int64_t largest() const {
    return std::max(encoded.range.highest - zeros.lowest, zeros.highest - encoded.range.lowest);
  }

  Scalar storedZero(Restatement &at) const {
    if (zeros.lowest == zeros.highest)
      return Scalar::integer(zeros.lowest, DType::I32);
    return cast(unconverted(at(encoded.zero)), DType::I32);
  }
  Scalar zero(Restatement &at) const { return storedZero(at) + shift; }

  Scalar byte(Restatement &at) const {
    Scalar code = cast(unconverted(at(encoded.code)), dtype);
    if (encoded.guard)
      code = select(at(encoded.guard), code, cast(storedZero(at), dtype));
    return code + Scalar::integer(shift, dtype);
  }

  Encoded encoded;
  /// The bytes include the zero point if that stands for padding.
  Range zeros, bytes;
  DType dtype = DType::I8;
  int64_t shift = 0;
};

class ByteSum {
public:
  ByteSum(const SumOfProducts &sum, ByteFactor a, ByteFactor b, Program &program)
      : sum(sum), stage(sum.op->getParentOp()), a(std::move(a)), b(std::move(b)),
        builder(program, stage), extents(builder.sizes.of(extentsOf(sum.op))) {}

  /// Leaves the old sum without a use.
  void write() {
    const Value old = sum.op->getResult(0);
    // A zero point that the run decides would keep the sums of a weight from being folded.
    const bool isZeroKnown = a.zeros.lowest == a.zeros.highest;
    std::optional<Hoisted> sumsOfB, sumsOfA;
    if (a.hasZero())
      sumsOfB.emplace(stage, sum.b, [&](Restatement &element) {
        const Scalar total = sumOf(
            element, [&](Restatement &at) { return cast(b.byte(at), DType::I32) - b.zero(at); });
        return isZeroKnown ? total * (a.zeros.lowest + a.shift) : total;
      });
    if (b.hasZero())
      sumsOfA.emplace(stage, sum.a, [&](Restatement &element) {
        return sumOf(element, [&](Restatement &at) { return cast(a.byte(at), DType::I32); });
      });

    const Builder::Inside inside(stage.getBody(), Builder::Inside::Kernel);
    builder.ops.setInsertionPoint(sum.op);
    Restatement here(sum.op);
    Scalar total = sumOfBytes();
    if (sumsOfB)
      total = total - (isZeroKnown ? sumsOfB->read() : sumsOfB->read() * a.zero(here));
    if (sumsOfA)
      total = total - sumsOfA->read() * b.zero(here);
    if (old.getType().isF32()) {
      const Scalar left = a.encoded.scaleAt(here), scale = left * b.encoded.scaleAt(here);
      // The model has a sum of floats here, which may be rounded in any way.
      total = {builder.create<mlir::arith::MulFOp>(cast(total, DType::F32).value(), scale.value(),
                                                   mlir::arith::FastMathFlags::reassoc),
               DType::F32};
    }
    sum.op->replaceAllUsesWith(mlir::ValueRange(total.value()));
  }

private:
  Scalar sumOf(const Restatement &element, llvm::function_ref<Scalar(Restatement &)> term) {
    return element.sumOver(sum.index, extents, DType::I32, term);
  }

  Scalar sumOfBytes() {
    auto old = mlir::dyn_cast<ir::ContractOp>(sum.op);
    if (!old)
      return sumOf(Restatement(sum.op), [&](Restatement &at) {
        const Scalar left = cast(a.byte(at), DType::I32);
        return left * cast(b.byte(at), DType::I32);
      });
    auto bytes = rewrite(old, extents, DType::I32, [&](const Index &k) {
      Restatement at(old);
      at.bind(sum.index, k);
      return std::pair{a.byte(at), b.byte(at)};
    });
    bytes.setUnsignedA(!isSigned(a.dtype));
    return {bytes, DType::I32};
  }

  SumOfProducts sum;
  ir::GenerateOp stage;
  ByteFactor a, b;
  Builder builder;
  Shape extents;
};

} // namespace

static std::optional<ByteFactor> byteFactorOf(Value factor, const SumOfProducts &sum,
                                              Encodings &encodings) {
  const std::optional<Encoded> encoded = encodings.of(factor);
  const std::optional<Range> zeros = encoded ? encodings.rangeOf(encoded->zero) : std::nullopt;
  auto varies = [&](Value parameter) { return dependsOn(parameter, sum.index, sum.op); };
  if (!zeros || encoded->offset || encoded->codebook || llvm::any_of(encoded->parameters(), varies))
    return std::nullopt;
  Range bytes = encoded->range;
  if (encoded->guard)
    bytes = {std::min(bytes.lowest, zeros->lowest), std::max(bytes.highest, zeros->highest)};
  if (!bytes.within(0, 255) && !bytes.within(-128, 127))
    return std::nullopt;
  return {{*encoded, *zeros, bytes, bytes.within(-128, 127) ? DType::I8 : DType::U8}};
}

static bool staysInFloats(const SumOfProducts &sum, const ByteFactor &a, const ByteFactor &b) {
  SizeAnalysis sizes;
  const int64_t mostTerms =
      std::numeric_limits<int32_t>::max() / std::max<int64_t>(a.largest() * b.largest(), 1);
  return product(sizes.of(extentsOf(sum.op))).range().highest > mostTerms ||
         (mlir::isa<ir::ContractOp>(sum.op) && b.encoded.fitsNibble());
}

static bool sumCodesOf(const SumOfProducts &sum, Program &program, Encodings &encodings,
                       const Target &target) {
  const mlir::Type type = sum.a.getType();
  std::optional<ByteFactor> a = byteFactorOf(sum.a, sum, encodings);
  std::optional<ByteFactor> b = a ? byteFactorOf(sum.b, sum, encodings) : std::nullopt;
  if (!b || !(type.isInteger(32) || (type.isF32() && !staysInFloats(sum, *a, *b))))
    return false;
  if (auto contract = mlir::dyn_cast<ir::ContractOp>(sum.op)) {
    // Bytes have to be packed.
    if (const Value pick = pickOf(contract); pick && !choicesOf(pick))
      return false;
    a->readAs(target.multipliesUnsignedBytes() ? DType::U8 : DType::I8);
    b->readAs(DType::I8);
  }
  ByteSum(sum, *a, *b, program).write();
  sum.op->erase();
  return true;
}

void sumCodes(Program &program, const Target &target) {
  Encodings encodings(program);
  for (ir::GenerateOp stage : formulasOf(*program.module)) {
    const std::optional<SumOfProducts> sum = sumOfProductsIn(stage);
    // A GPU's tiles multiply floats.
    if (!sum || (!target.gpu && sumCodesOf(*sum, program, encodings, target)))
      continue;
    if (auto contract = mlir::dyn_cast<ir::ContractOp>(sum->op);
        contract && contract.getType().isInteger())
      expand(contract);
  }
}

} // namespace pliant
