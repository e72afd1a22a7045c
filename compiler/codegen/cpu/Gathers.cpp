//===- Gathers.cpp - Reading an element from any place for each lane ------===//
// A gather instruction takes up to three cycles for each lane, and scalar loads are
// no quicker. But where a picture is resized or its border is reflected, the places
// of one vector lie close together. Two vectors from the lowest of them then hold
// them all, and a permutation picks them out.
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
  Register fromLow = code.CreateIntrinsic(id::x86_avx2_permd, {low, offsets});
  Register fromHigh = code.CreateIntrinsic(id::x86_avx2_permd, {high, offsets});
  Register isLow = code.less(offsets, llvm::ConstantInt::get(offsets->getType(), count));
  return code.CreateSelect(isLow, fromLow, fromHigh);
}

Register LaneEmitter::gather(Value tensor, Register positions, Register mask) {
  llvm::Type *element = memoryType(elementTypeOf(tensor), code.getContext());
  llvm::Type *vector = Code::shapedLike(positions, element);
  const llvm::Align alignment(element->getScalarSizeInBits() / 8);
  auto anywhere = [&] {
    return Registers{code.CreateMaskedGather(vector, addressOf(tensor, positions), alignment, mask,
                                             llvm::Constant::getNullValue(vector))};
  };
  const int64_t count = lanes->count;
  if (!readsNear || count * 4 != target.vectorBytes)
    return anywhere().front();

  auto inAllLanes = [&](Register condition) {
    Register always = llvm::Constant::getAllOnesValue(condition->getType());
    return code.CreateAndReduce(mask ? code.CreateSelect(mask, condition, always) : condition);
  };
  Register first = code.CreateExtractElement(positions, uint64_t{0});
  Register offsets = code.sub(positions, spreadOverLanes(first));
  auto inOrder = [&] { return Registers{loadRun(element, addressOf(tensor, first), mask)}; };
  auto outOfOrder = [&] {
    llvm::Type *words = Code::shapedLike(offsets, code.getInt32Ty());
    Register narrow = code.CreateTrunc(offsets, words);
    if (mask)
      narrow = code.CreateSelect(mask, narrow, llvm::Constant::getNullValue(words));
    Register lowest =
        code.CreateSExt(code.CreateIntMinReduce(narrow, /*IsSigned=*/true), code.getInt64Ty());
    Register above = code.sub(offsets, spreadOverLanes(lowest));
    Register start = addressOf(tensor, code.add(first, lowest));
    Register fits = code.CreateAnd(
        inAllLanes(code.CreateICmpULT(above, llvm::ConstantInt::get(above->getType(), 2 * count))),
        staysInPage(start, 2 * target.vectorBytes));
    if (mask)
      fits = code.CreateLogicalAnd(code.CreateExtractElement(mask, uint64_t{0}), fits);
    auto near = [&] {
      Register low = code.CreateAlignedLoad(words, start, alignment);
      Register high =
          code.CreateAlignedLoad(words, code.CreateConstGEP1_64(words, start, 1), alignment);
      Register picked = permute(code, low, high, code.CreateTrunc(above, words));
      return Registers{code.CreateBitCast(picked, vector)};
    };
    return code.ifElse(fits, near, anywhere);
  };
  Register isRun =
      inAllLanes(code.CreateICmpEQ(offsets, code.CreateStepVector(offsets->getType())));
  return code.ifElse(isRun, inOrder, outOfOrder).front();
}

} // namespace pliant::cpu
