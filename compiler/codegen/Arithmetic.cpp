//===- Arithmetic.cpp - The arith and math dialects as LLVM instructions --===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringMap.h"

namespace pliant {

namespace arith = mlir::arith;
namespace math = mlir::math;
using llvm::Instruction;

llvm::Type *registerType(mlir::Type type, llvm::LLVMContext &context) {
  if (mlir::isa<mlir::TensorType>(type))
    return llvm::PointerType::get(context, 0);
  if (auto real = mlir::dyn_cast<mlir::FloatType>(type); real && !type.isBF16())
    return llvm::Type::getFloatingPointTy(context, real.getFloatSemantics());
  return llvm::Type::getIntNTy(context, type.isIndex() ? 64 : type.getIntOrFloatBitWidth());
}

llvm::Type *memoryType(mlir::Type element, llvm::LLVMContext &context) {
  return element.isInteger(1) ? llvm::Type::getInt8Ty(context) : registerType(element, context);
}

Register constantOf(Code &code, mlir::TypedAttr value) {
  auto real = mlir::dyn_cast<mlir::FloatAttr>(value);
  llvm::APInt bits =
      real ? real.getValue().bitcastToAPInt() : mlir::cast<mlir::IntegerAttr>(value).getValue();
  return code.CreateBitCast(code.getInt(bits), registerType(value.getType(), code.getContext()));
}

//===----------------------------------------------------------------------===//
// Conversions between floats
//===----------------------------------------------------------------------===//

static Register widenBF16(Code &code, Register bits) {
  Register wide = code.CreateZExt(bits, Code::shapedLike(bits, code.getInt32Ty()));
  return code.CreateBitCast(code.CreateShl(wide, 16), Code::shapedLike(bits, code.getFloatTy()));
}

/// Rounds to nearest even. A NaN is made quiet, so that it cannot turn into an infinity.
static Register narrowToBF16(Code &code, Register x) {
  llvm::Type *word = Code::shapedLike(x, code.getInt32Ty());
  Register bits = code.CreateBitCast(x, word);
  Register bias = code.CreateAdd(code.CreateAnd(code.CreateLShr(bits, 16), 1),
                                 llvm::ConstantInt::get(word, 0x7fff));
  Register rounded = code.CreateSelect(code.CreateFCmpUNO(x, x), code.CreateOr(bits, 0x400000),
                                       code.CreateAdd(bits, bias));
  return code.CreateTrunc(code.CreateLShr(rounded, 16), Code::shapedLike(x, code.getInt16Ty()));
}

static Register convertFloat(Code &code, Register x, mlir::Type from, mlir::Type to) {
  if (from.isBF16())
    x = widenBF16(code, x);
  llvm::Type *type = to.isBF16() ? code.getFloatTy() : registerType(to, code.getContext());
  x = code.CreateFPCast(x, Code::shapedLike(x, type));
  return to.isBF16() ? narrowToBF16(code, x) : x;
}

Register fromMemory(Code &code, Register stored, mlir::Type element) {
  if (element.isInteger(1))
    return code.CreateIsNotNull(stored);
  if (element.isF16() || element.isBF16())
    return convertFloat(code, stored, element, mlir::Float32Type::get(element.getContext()));
  return stored;
}

Register toMemory(Code &code, Register value, mlir::Type element) {
  if (element.isInteger(1))
    return code.CreateZExt(value, Code::shapedLike(value, code.getInt8Ty()));
  if (element.isF16() || element.isBF16())
    return convertFloat(code, value, mlir::Float32Type::get(element.getContext()), element);
  return value;
}

//===----------------------------------------------------------------------===//
// Operations
//===----------------------------------------------------------------------===//

/// No processor divides vectors of integers. A float with 20 more bits than they have cannot round
/// their quotient up to the next whole number, and it divides a vector at once.
static Register divide(Code &code, Instruction::BinaryOps how, Register a, Register b) {
  // LLVM multiplies in place of dividing by a constant, but i64 only a lane at a time.
  if (!isVector(a) || (llvm::isa<llvm::Constant>(b) && a->getType()->getScalarSizeInBits() <= 32))
    return code.CreateBinOp(how, a, b);
  const bool isSigned = how == Instruction::SDiv || how == Instruction::SRem;
  auto inFloats = [&](Register x, Register y, bool hasSign) {
    llvm::Type *type = Code::shapedLike(x, code.getDoubleTy());
    const auto widen = hasSign ? Instruction::SIToFP : Instruction::UIToFP;
    Register exact =
        code.CreateFDiv(code.CreateCast(widen, x, type), code.CreateCast(widen, y, type));
    // A lane that is masked off may have divided by 0.
    Register quotient = code.CreateFreeze(
        code.CreateCast(hasSign ? Instruction::FPToSI : Instruction::FPToUI, exact, x->getType()));
    const bool wantsQuotient = how == Instruction::SDiv || how == Instruction::UDiv;
    return wantsQuotient ? quotient : code.CreateSub(x, code.CreateMul(quotient, y));
  };
  if (a->getType()->getScalarSizeInBits() <= 32)
    return inFloats(a, b, isSigned);

  // Wider ones, such as positions, are mostly small all the same.
  llvm::Type *narrow = Code::shapedLike(a, code.getInt32Ty());
  auto magnitude = [&](Register x) {
    return isSigned ? code.CreateBinaryIntrinsic(llvm::Intrinsic::abs, x, code.getFalse()) : x;
  };
  Register isLarge =
      code.CreateIsNotNull(code.CreateLShr(code.CreateOr(magnitude(a), magnitude(b)), 31));
  Register small = inFloats(code.CreateTrunc(a, narrow), code.CreateTrunc(b, narrow), true);
  return code
      .rarely(code.CreateOrReduce(isLarge), {code.CreateSExt(small, a->getType())},
              [&] { return Registers{code.CreateBinOp(how, a, b)}; })
      .front();
}

Register floorDivide(Code &code, Register a, Register b, Range ofA, Range ofB) {
  std::array operands{a, b};
  code.spread(operands);
  std::tie(a, b) = std::tuple_cat(operands);
  auto constant = [&](int64_t value) { return llvm::ConstantInt::getSigned(a->getType(), value); };
  if (ofB.lowest == ofB.highest && ofB.lowest > 0 && llvm::isPowerOf2_64(ofB.lowest))
    return code.CreateAShr(a, llvm::Log2_64(ofB.lowest));

  // The ranges do not hold in a lane that is masked off, and it must not trap either.
  if (ofA.lowest >= 0 && ofB.lowest >= 0) {
    bool small = std::max(ofA.highest, ofB.highest) <= std::numeric_limits<uint32_t>::max();
    llvm::Type *type = Code::shapedLike(a, code.getIntNTy(small ? 32 : 64));
    Register divisor = code.CreateTrunc(b, type);
    divisor =
        code.CreateSelect(code.CreateIsNull(divisor), llvm::ConstantInt::get(type, 1), divisor);
    return code.CreateZExt(divide(code, Instruction::UDiv, code.CreateTrunc(a, type), divisor),
                           a->getType());
  }
  Register negates = code.CreateICmpEQ(b, constant(-1));
  b = code.CreateSelect(code.CreateOr(negates, code.CreateIsNull(b)), constant(1), b);
  Register truncated = divide(code, Instruction::SDiv, a, b);
  Register remainder = code.CreateSub(a, code.CreateMul(truncated, b));
  Register roundedUp = code.CreateAnd(code.CreateIsNotNull(remainder),
                                      code.CreateIsNeg(code.CreateXor(remainder, b)));
  Register quotient = code.CreateSub(truncated, code.CreateZExt(roundedUp, a->getType()));
  return code.CreateSelect(negates, code.CreateNeg(a), quotient);
}

/// Calls the C library, a lane at a time.
static Register callLibrary(Code &code, llvm::StringRef name, const Registers &operands) {
  llvm::Type *type = operands.front()->getType();
  auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  if (!vector) {
    Register call = code.call((name + (type->isFloatTy() ? "f" : "")).str(), type, operands);
    llvm::cast<llvm::CallInst>(call)->setDoesNotAccessMemory();
    llvm::cast<llvm::CallInst>(call)->addFnAttr(llvm::Attribute::WillReturn);
    return call;
  }
  auto lane = [&](Register i, const Registers &partial) {
    auto scalars = llvm::map_to_vector<4>(
        operands, [&](Register x) { return code.CreateExtractElement(x, i); });
    return Registers{
        code.CreateInsertElement(partial.front(), callLibrary(code, name, scalars), i)};
  };
  return code
      .forLoop(code.i64(0), code.i64(vector->getNumElements()), code.i64(1), operands.front(), lane)
      .front();
}

Register compute(Code &code, mlir::Operation *op, Registers operands) {
  // clang-format off
  static const llvm::StringMap<Instruction::BinaryOps> kBinary{
      {"addi", Instruction::Add},   {"subi", Instruction::Sub},   {"muli", Instruction::Mul},
      {"divsi", Instruction::SDiv}, {"divui", Instruction::UDiv}, {"remsi", Instruction::SRem},
      {"remui", Instruction::URem}, {"andi", Instruction::And},   {"ori", Instruction::Or},
      {"xori", Instruction::Xor},   {"shli", Instruction::Shl},   {"shrsi", Instruction::AShr},
      {"shrui", Instruction::LShr}, {"addf", Instruction::FAdd},  {"subf", Instruction::FSub},
      {"mulf", Instruction::FMul},  {"divf", Instruction::FDiv},  {"remf", Instruction::FRem}};
  static const llvm::StringMap<Instruction::CastOps> kCasts{
      {"extsi", Instruction::SExt},    {"extui", Instruction::ZExt},
      {"trunci", Instruction::Trunc},  {"bitcast", Instruction::BitCast},
      {"sitofp", Instruction::SIToFP}, {"uitofp", Instruction::UIToFP},
      {"fptosi", Instruction::FPToSI}, {"fptoui", Instruction::FPToUI},
      {"index_cast", Instruction::BitCast}};
  namespace id = llvm::Intrinsic;
  static const llvm::StringMap<id::ID> kIntrinsics{
      {"minsi", id::smin},       {"minui", id::umin},       {"minnumf", id::minimumnum},
      {"maxsi", id::smax},       {"maxui", id::umax},       {"maxnumf", id::maximumnum},
      {"minimumf", id::minimum}, {"maximumf", id::maximum}, {"roundeven", id::roundeven},
      {"floor", id::floor},      {"ceil", id::ceil},        {"trunc", id::trunc},
      {"round", id::round},      {"absf", id::fabs},        {"copysign", id::copysign},
      {"sqrt", id::sqrt},        {"fma", id::fma},          {"ctpop", id::ctpop}};
  // clang-format on

  if (auto constant = mlir::dyn_cast<arith::ConstantOp>(op))
    return constantOf(code, constant.getValue());
  code.spread(operands);
  Register x = operands.front();
  mlir::Type type = op->getResult(0).getType();
  llvm::StringRef name = op->getName().stripDialect();

  if (auto binary = kBinary.find(name); binary != kBinary.end())
    return Instruction::isIntDivRem(binary->second)
               ? divide(code, binary->second, x, operands[1])
               : code.CreateBinOp(binary->second, x, operands[1]);
  if (auto cast = kCasts.find(name); cast != kCasts.end())
    return code.CreateCast(cast->second, x,
                           Code::shapedLike(x, registerType(type, code.getContext())));
  // These may give either zero. On x86, telling them apart would take twice the instructions.
  const llvm::IRBuilderBase::FastMathFlagGuard restored(code);
  if (mlir::isa<arith::MaxNumFOp, arith::MinNumFOp>(op))
    code.getFastMathFlags().setNoSignedZeros();
  if (auto intrinsic = kIntrinsics.find(name); intrinsic != kIntrinsics.end())
    return code.CreateIntrinsic(intrinsic->second, x->getType(), llvm::ArrayRef(operands));
  if (mlir::isa<arith::ExtFOp, arith::TruncFOp>(op))
    return convertFloat(code, x, op->getOperand(0).getType(), type);
  if (mlir::isa<arith::NegFOp>(op))
    return code.CreateFNeg(x);
  if (mlir::isa<arith::SelectOp>(op))
    return code.CreateSelect(x, operands[1], operands[2]);
  if (mlir::isa<math::CountLeadingZerosOp>(op))
    return code.CreateBinaryIntrinsic(id::ctlz, x, code.getFalse());

  // MLIR numbers its float predicates as LLVM does, but not its integer ones.
  using llvm::CmpInst;
  if (auto compare = mlir::dyn_cast<arith::CmpFOp>(op))
    return code.CreateFCmp(static_cast<CmpInst::Predicate>(compare.getPredicate()), x, operands[1]);
  static constexpr std::array kPredicates{CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_SLT,
                                          CmpInst::ICMP_SLE, CmpInst::ICMP_SGT, CmpInst::ICMP_SGE,
                                          CmpInst::ICMP_ULT, CmpInst::ICMP_ULE, CmpInst::ICMP_UGT,
                                          CmpInst::ICMP_UGE};
  if (auto compare = mlir::dyn_cast<arith::CmpIOp>(op))
    return code.CreateICmp(kPredicates[static_cast<size_t>(compare.getPredicate())], x,
                           operands[1]);

  assert(needsLibrary(op) && "the builder makes no such op");
  return callLibrary(code, mlir::isa<math::PowFOp>(op) ? "pow" : name, operands);
}

} // namespace pliant
