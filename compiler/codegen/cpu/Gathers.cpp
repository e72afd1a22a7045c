//===- Gathers.cpp - Reading an element from any place for each lane ------===//
// A gather instruction takes two to four cycles for each lane. But where a picture
// is resized or its border is reflected, the places of one vector lie close
// together. Two vectors from the lowest of them then hold them all, and a
// permutation picks them out.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/cpu/Lanes.h"

#include "llvm/IR/IntrinsicsX86.h"

using namespace mlir;

namespace pliant::cpu {

/// The lanes `offsets` of `low` and `high` together. All are registers of i32.
static Register permute(Code &code, Register low, Register high, Register offsets) {
  namespace id = llvm::Intrinsic;
  const unsigned count = cast<llvm::FixedVectorType>(low->getType())->getNumElements();
  if (count == 16)
    return code.CreateIntrinsic(id::x86_avx512_vpermi2var_d_512, {low, offsets, high});
  auto pick = [&](Register from) {
    return code.CreateIntrinsic(id::x86_avx2_permd, {from, offsets});
  };
  Register fromLow = pick(low), fromHigh = pick(high);
  return code.CreateSelect(code.less(offsets, llvm::ConstantInt::get(offsets->getType(), count)),
                           fromLow, fromHigh);
}

Register LaneEmitter::gather(Value tensor, Register positions, Register mask) {
  llvm::Type *element = memoryType(elementTypeOf(tensor), code.getContext());
  const int64_t count = lanes->count;
  llvm::Type *vector = llvm::FixedVectorType::get(element, count);
  const llvm::Align alignment(element->getScalarSizeInBits() / 8);
  auto anywhere = [&] {
    return Registers{code.CreateMaskedGather(vector, addressOf(tensor, positions), alignment, mask,
                                             llvm::Constant::getNullValue(vector))};
  };
  if (!readsNear || count * 4 != target.vectorBytes)
    return anywhere().front();

  Register first = code.CreateExtractElement(positions, uint64_t{0});
  Register offsets = code.sub(positions, spreadOverLanes(first));
  if (mask)
    offsets = code.CreateSelect(mask, offsets, llvm::Constant::getNullValue(offsets->getType()));
  llvm::Type *words = Code::shapedLike(offsets, code.getInt32Ty());
  Register lowest =
      code.CreateSExt(code.CreateIntMinReduce(code.CreateTrunc(offsets, words), /*IsSigned=*/true),
                      code.getInt64Ty());
  offsets = code.sub(offsets, spreadOverLanes(lowest));
  Register start = addressOf(tensor, code.add(first, lowest));
  Register fits =
      code.CreateAnd(code.CreateAndReduce(code.CreateICmpULT(
                         offsets, llvm::ConstantInt::get(offsets->getType(), 2 * count))),
                     staysInPage(start, 2 * target.vectorBytes));
  if (mask)
    fits = code.CreateLogicalAnd(code.CreateExtractElement(mask, uint64_t{0}), fits);
  auto near = [&] {
    Register low = code.CreateAlignedLoad(words, start, alignment);
    Register high =
        code.CreateAlignedLoad(words, code.CreateConstGEP1_64(words, start, 1), alignment);
    return Registers{
        code.CreateBitCast(permute(code, low, high, code.CreateTrunc(offsets, words)), vector)};
  };
  return code.ifElse(fits, near, anywhere).front();
}

} // namespace pliant::cpu
