//===- Encodings.cpp - Recognizing quantized numbers by their formula -----===//

#include "compiler/transforms/codes/Encodings.h"
#include "compiler/ir/MappedFiles.h"
#include "compiler/ir/Queries.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cstring>

using namespace mlir;

namespace pliant {

SmallVector<Value> Encoded::parameters() const {
  SmallVector<Value> all(scales.begin(), scales.end());
  for (Value other : {zero, offset})
    if (other)
      all.push_back(other);
  return all;
}

Scalar Encoded::zeroAt(Restatement &at) const {
  return zero ? cast(at(zero), DType::F32) : Scalar::floating(0, DType::F32);
}

Scalar Encoded::scaleAt(Restatement &at) const {
  Scalar product = Scalar::floating(1, DType::F32);
  for (Value scale : scales)
    product = product * cast(at(scale), DType::F32);
  return product;
}

Scalar unconverted(Scalar number) {
  Operation *op = number.value().getDefiningOp();
  const bool isUnsigned = isa_and_present<arith::ExtUIOp, arith::UIToFPOp>(op);
  if (!isUnsigned && !isa_and_present<arith::ExtSIOp, arith::SIToFPOp>(op))
    return number;
  const Value source = op->getOperand(0);
  const Scalar inner(source, dtypeOf(source.getType(), isUnsigned));
  return isUnsigned ? inner : unconverted(inner);
}

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

/// Unpacking takes a few steps. Further back, any integer of its type is assumed.
static constexpr int kDeepest = 16;
/// Every float type holds the integers up to here.
static constexpr int64_t kLargestExact = 256;

static ConstantIntRanges between(int64_t lowest, int64_t highest, unsigned bits = 32) {
  return ConstantIntRanges::fromSigned(APInt(bits, lowest, /*isSigned=*/true),
                                       APInt(bits, highest, /*isSigned=*/true));
}

static std::optional<ConstantIntRanges> anyOf(Type type) {
  return type.isInteger() ? std::optional(ConstantIntRanges::maxRange(type.getIntOrFloatBitWidth()))
                          : std::nullopt;
}

/// Gives up once the elements are seen to lie further apart than `span`.
template <typename T>
static std::optional<Range> rangeIn(ArrayRef<char> bytes, int64_t span) {
  constexpr double kLargest = 1 << 20;
  std::optional<Range> range;
  for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
    T element;
    std::memcpy(&element, &bytes[at], sizeof(T));
    if (range && element >= range->lowest && element <= range->highest && std::is_integral_v<T>)
      continue;
    const auto real = static_cast<double>(element);
    if (!(std::abs(real) <= kLargest) || real != std::trunc(real))
      return std::nullopt;
    const auto value = static_cast<int64_t>(real);
    range = range ? Range{std::min(range->lowest, value), std::max(range->highest, value)}
                  : Range{value, value};
    if (range->highest - range->lowest > span)
      return std::nullopt;
  }
  return range;
}

/// The same for a model's codes, of which there are billions. The inner loop becomes vector code.
static std::optional<Range> rangeOfBytes(ArrayRef<char> bytes, int64_t span) {
  constexpr size_t kChunk = 4096;
  int8_t lowest = INT8_MAX, highest = INT8_MIN;
  for (size_t at = 0; at < bytes.size() && highest - lowest <= span; at += kChunk)
    for (const char byte : bytes.drop_front(at).take_front(kChunk)) {
      lowest = std::min(lowest, static_cast<int8_t>(byte));
      highest = std::max(highest, static_cast<int8_t>(byte));
    }
  return bytes.empty() || highest - lowest > span ? std::nullopt
                                                  : std::optional(Range{lowest, highest});
}

static std::optional<ConstantIntRanges> boundsIn(const Weight &weight, Type type) {
  // Of bytes, it only matters whether they fit a nibble.
  constexpr int64_t kNibble = 15, kByte = 255;
  if (!type.isInteger(8) && !type.isInteger(32) && !type.isInteger(64) && !type.isF32())
    return anyOf(type);
  const Bytes bytes = weight.read();
  const std::optional<Range> range = type.isInteger(8)    ? rangeOfBytes(bytes.data, kNibble)
                                     : type.isInteger(32) ? rangeIn<int32_t>(bytes.data, kByte)
                                     : type.isInteger(64) ? rangeIn<int64_t>(bytes.data, kByte)
                                                          : rangeIn<float>(bytes.data, kByte);
  return range ? between(range->lowest, range->highest, type.getIntOrFloatBitWidth()) : anyOf(type);
}

Encodings::Bounds Encodings::boundsOfElements(Value tensor, int depth) {
  const Type type = elementTypeOf(tensor);
  while (auto reshape = tensor.getDefiningOp<ir::ReshapeOp>())
    tensor = reshape.getSource();
  if (auto formula = tensor.getDefiningOp<ir::GenerateOp>(); formula && type.isInteger())
    return boundsOf(formula.getBody()->back().getOperand(cast<OpResult>(tensor).getResultNumber()),
                    depth);
  auto weight = tensor.getDefiningOp<ir::WeightOp>();
  if (!weight)
    return anyOf(type);
  const int64_t id = weight.getIdAttr().getInt();
  auto [entry, isNew] = contents.try_emplace({id, type});
  if (isNew) {
    entry->second = boundsIn(weights[id], type);
    releasePagesAfter(weights[id]);
  }
  return entry->second;
}

Encodings::Bounds Encodings::boundsOf(Value number, int depth) {
  Operation *op = number.getDefiningOp();
  const Type type = number.getType();
  // An i64 that is computed is a position.
  if (!op || ++depth > kDeepest ||
      (type.isInteger(64) && op->getNumOperands() == 2 && !isa<ir::LoadOp>(op)))
    return anyOf(type);
  if (auto load = dyn_cast<ir::LoadOp>(op))
    return boundsOfElements(load.getTensor(), depth);

  if (APFloat real(0.0); matchPattern(op, m_ConstantFloat(&real))) {
    const double value = real.convertToDouble();
    const bool isSmall = real.isInteger() && std::abs(value) <= kLargestExact;
    return isSmall ? Bounds(between(int64_t(value), int64_t(value))) : std::nullopt;
  }
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    const ConstantIntRanges source = *boundsOf(op->getOperand(0), depth);
    if (isa<arith::UIToFPOp>(op) && source.umax().ule(kLargestExact))
      return between(int64_t(source.umin().getZExtValue()), int64_t(source.umax().getZExtValue()));
    if (isa<arith::SIToFPOp>(op) && source.smin().sge(-kLargestExact) &&
        source.smax().sle(kLargestExact))
      return between(source.smin().getSExtValue(), source.smax().getSExtValue());
  }

  auto arithmetic = dyn_cast<InferIntRangeInterface>(op);
  auto isInteger = [](Type each) { return each.isInteger(); };
  if (!arithmetic || !type.isInteger() || !llvm::all_of(op->getOperandTypes(), isInteger))
    return anyOf(type);
  SmallVector<IntegerValueRange> operands;
  for (Value operand : op->getOperands())
    operands.emplace_back(boundsOf(operand, depth));
  Bounds bounds = anyOf(type);
  arithmetic.inferResultRangesFromOptional(
      operands, [&](Value, const IntegerValueRange &result) { bounds = result.getValue(); });
  return bounds;
}

std::optional<Range> Encodings::rangeOf(Value number) {
  if (!number)
    return Range{0, 0};
  const Bounds bounds = boundsOf(number, 0);
  return bounds ? std::optional(Range{bounds->smin().getSExtValue(), bounds->smax().getSExtValue()})
                : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Formulas
//===----------------------------------------------------------------------===//

/// `load`, if it picks from a small constant by what it has read of weights.
static std::optional<Encoded> lookUpIn(ir::LoadOp load) {
  constexpr int64_t kMostEntries = 16;
  const RankedTensorType type = load.getTensor().getType();
  auto stage = load->getParentOfType<ir::GenerateOp>();
  if (!stage || load.getGuard() || !load.getTensor().getDefiningOp<ir::WeightOp>() ||
      type.getRank() != 1 || type.getDimSize(0) > kMostEntries || !load.getType().isF32())
    return std::nullopt;
  auto readsWeight = [](Value source) {
    return isa<TensorType>(source.getType()) && isMadeOfWeights(source);
  };
  if (llvm::none_of(sourcesOf(load.getIndex()[0], stage), readsWeight))
    return std::nullopt;
  return Encoded{.code = load.getIndex()[0],
                 .range = {0, type.getDimSize(0) - 1},
                 .codebook = load.getTensor()};
}

/// `op` as one more step in decoding one of its operands.
std::optional<Encoded> Encodings::decompose(Operation *op) {
  auto extend = [&](unsigned side, auto add) -> std::optional<Encoded> {
    std::optional<Encoded> inner = of(op->getOperand(side));
    return inner && !inner->offset && add(*inner) ? inner : std::nullopt;
  };
  auto eitherSide = [&](auto add) {
    std::optional<Encoded> left = extend(0, [&](Encoded &x) { return add(x, op->getOperand(1)); });
    return left ? left : extend(1, [&](Encoded &x) { return add(x, op->getOperand(0)); });
  };
  auto subtractZero = [&](Encoded &x) {
    return !std::exchange(x.zero, op->getOperand(1)) && x.scales.empty() && !x.guard && !x.codebook;
  };
  return llvm::TypeSwitch<Operation *, std::optional<Encoded>>(op)
      // To skip a rounding to 16 bits only makes a weight more accurate.
      .Case<arith::ExtSIOp, arith::SIToFPOp, arith::ExtFOp, arith::TruncFOp>(
          [&](auto conversion) { return of(conversion.getIn()); })
      .Case([&](arith::SubFOp) { return extend(0, subtractZero); })
      .Case([&](arith::SubIOp difference) {
        const bool cannotWrap = difference.getType().getIntOrFloatBitWidth() > 8 &&
                                rangeOf(difference.getRhs())->within(-kLargestExact, kLargestExact);
        return cannotWrap ? extend(0, subtractZero) : std::nullopt;
      })
      .Case([&](arith::MulFOp) {
        return eitherSide([](Encoded &x, Value scale) { return x.scales.push_back(scale), true; });
      })
      .Case([&](arith::AddFOp) {
        return eitherSide([](Encoded &x, Value offset) {
          x.offset = offset;
          return !x.scales.empty() && !x.guard && !x.codebook;
        });
      })
      .Case([&](arith::SelectOp select) {
        const Value otherwise = select.getFalseValue();
        const bool pads =
            matchPattern(otherwise, m_AnyZeroFloat()) || matchPattern(otherwise, m_Zero());
        auto guard = [&](Encoded &x) { return !std::exchange(x.guard, select.getCondition()); };
        return pads ? extend(1, guard) : std::nullopt;
      })
      .Case(lookUpIn)
      .Default([](Operation *) { return std::nullopt; });
}

std::optional<Encoded> Encodings::of(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() == 0)
    return std::nullopt;
  if (std::optional<Encoded> encoded = decompose(op))
    return encoded;

  // Truths and positions are no codes.
  const Type stored = unconverted({value, dtypeOf(value.getType())}).value().getType();
  if (!stored.isInteger() || stored.isInteger(1) || stored.isInteger(64))
    return std::nullopt;
  const std::optional<Range> range = rangeOf(value);
  if (!range || (!range->within(-128, 127) && !range->within(0, 255)))
    return std::nullopt;
  return Encoded{value, *range};
}

} // namespace pliant
