//===- Code.cpp - LLVM's IR builder, with structured control flow ---------===//

#include "compiler/codegen/Code.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pliant {

static SmallVector<Type *> typesOf(ArrayRef<Register> values) {
  return map_to_vector(values, std::mem_fn(&Value::getType));
}

Code::Code(Function *function)
    : IRBuilder(BasicBlock::Create(function->getContext(), "", function)) {}

Function *Code::declare(Module &module, const Twine &name, Type *result,
                        ArrayRef<Type *> parameters) {
  return Function::Create(FunctionType::get(result, parameters, /*isVarArg=*/false),
                          Function::InternalLinkage, name, module);
}

Registers Code::arguments() const { return Registers(make_pointer_range(function()->args())); }

Register Code::product(ArrayRef<Register> factors) {
  return factors.empty() ? i64(1) : mul(product(factors.drop_back()), factors.back());
}

void Code::spread(MutableArrayRef<Register> operands) {
  auto *vector = find_if(operands, isVector);
  if (vector == operands.end())
    return;
  ElementCount lanes = cast<VectorType>((*vector)->getType())->getElementCount();
  for (Register &operand : operands)
    if (!isVector(operand))
      operand = CreateVectorSplat(lanes, operand);
}

Type *Code::shapedLike(Register model, Type *element) {
  return model->getType()->getWithNewType(element);
}

//===----------------------------------------------------------------------===//
// Memory and calls
//===----------------------------------------------------------------------===//

Register Code::local(Type *type) {
  InsertPointGuard guard(*this);
  BasicBlock &entry = function()->getEntryBlock();
  SetInsertPoint(&entry, entry.begin());
  return CreateAlloca(type);
}

Register Code::record(ArrayRef<Register> fields) {
  auto *type = StructType::get(Context, typesOf(fields));
  Register memory = local(type);
  for (auto [number, field] : enumerate(fields))
    CreateStore(field, CreateStructGEP(type, memory, number));
  return memory;
}

Register Code::words(ArrayRef<Register> values) {
  auto *type = ArrayType::get(getInt64Ty(), values.size());
  if (!wordSpace)
    wordSpace = cast<AllocaInst>(local(type));
  if (wordSpace->getAllocatedType()->getArrayNumElements() < values.size())
    wordSpace->setAllocatedType(type);
  for (auto [number, value] : enumerate(values))
    CreateStore(value, CreateConstGEP1_64(getInt64Ty(), wordSpace, number));
  return wordSpace;
}

Register Code::string(StringRef text) { return CreateGlobalString(text); }

Register Code::call(StringRef name, Type *result, ArrayRef<Register> arguments) {
  auto *type = FunctionType::get(result, typesOf(arguments), /*isVarArg=*/false);
  return CreateCall(module().getOrInsertFunction(name, type), arguments);
}

Register Code::call(Register callee, Type *result, ArrayRef<Register> arguments) {
  return CreateCall(FunctionType::get(result, typesOf(arguments), /*isVarArg=*/false), callee,
                    arguments);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

static Registers phisFor(Code &code, ArrayRef<Register> values, BasicBlock *from) {
  return map_to_vector<4>(values, [&](Register value) -> Register {
    PHINode *phi = code.CreatePHI(value->getType(), 2);
    phi->addIncoming(value, from);
    return phi;
  });
}

static void addIncoming(ArrayRef<Register> phis, ArrayRef<Register> values, BasicBlock *from) {
  for (auto [phi, value] : zip_equal(phis, values))
    cast<PHINode>(phi)->addIncoming(value, from);
}

Registers Code::ifElse(Register condition, function_ref<Registers()> ifTrue,
                       function_ref<Registers()> ifFalse) {
  BasicBlock *yes = newBlock(), *no = newBlock(), *after = newBlock();
  CreateCondBr(condition, yes, no);
  SetInsertPoint(yes);
  Registers first = ifTrue();
  yes = CreateBr(after)->getParent();
  SetInsertPoint(no);
  Registers second = ifFalse();
  no = CreateBr(after)->getParent();
  SetInsertPoint(after);
  Registers results = phisFor(*this, first, yes);
  addIncoming(results, second, no);
  return results;
}

void Code::when(Register condition, function_ref<void()> body) {
  BasicBlock *inside = newBlock(), *after = newBlock();
  CreateCondBr(condition, inside, after);
  SetInsertPoint(inside);
  body();
  if (!GetInsertBlock()->getTerminator())
    CreateBr(after);
  SetInsertPoint(after);
}

void Code::whenRarely(Register condition, function_ref<void()> body) {
  BasicBlock *before = GetInsertBlock();
  when(condition, body);
  before->getTerminator()->setMetadata(LLVMContext::MD_prof,
                                       MDBuilder(Context).createUnlikelyBranchWeights());
}

Registers Code::rarely(Register condition, const Registers &usual,
                       function_ref<Registers()> instead) {
  BasicBlock *before = GetInsertBlock(), *inside = nullptr;
  Registers others;
  whenRarely(condition, [&] {
    others = instead();
    inside = GetInsertBlock();
  });
  Registers results = phisFor(*this, usual, before);
  addIncoming(results, others, inside);
  return results;
}

Registers Code::pick(Register group, ArrayRef<Register> values, size_t size) {
  BasicBlock *after = newBlock();
  SwitchInst *choice = CreateSwitch(group, after);
  SetInsertPoint(after);
  Registers picked = phisFor(*this, values.take_front(size), choice->getParent());
  for (size_t number = 1; number < values.size() / size; ++number) {
    BasicBlock *arm = newBlock();
    choice->addCase(cast<ConstantInt>(ConstantInt::get(group->getType(), number)), arm);
    BranchInst::Create(after, arm);
    addIncoming(picked, values.slice(number * size, size), arm);
  }
  return picked;
}

Registers Code::whileLoop(ArrayRef<Register> initial,
                          function_ref<Registers(const Registers &)> test,
                          function_ref<Registers(const Registers &)> step) {
  BasicBlock *head = newBlock(), *body = newBlock(), *after = newBlock();
  BasicBlock *before = CreateBr(head)->getParent();
  SetInsertPoint(head);
  Registers state = phisFor(*this, initial, before);
  Registers passed = test(state);
  CreateCondBr(passed.front(), body, after);
  passed.erase(passed.begin());
  SetInsertPoint(body);
  Registers next = step(passed);
  addIncoming(state, next, CreateBr(head)->getParent());
  SetInsertPoint(after);
  return passed;
}

Registers Code::forLoop(Register begin, Register end, Register step, ArrayRef<Register> initial,
                        function_ref<Registers(Register, const Registers &)> body) {
  auto isNever = [](Register condition) {
    return isa<ConstantInt>(condition) && cast<ConstantInt>(condition)->isZero();
  };
  if (all_of(std::array{begin, end, step}, IsaPred<ConstantInt>) &&
      isNever(less(add(begin, step), end)))
    return isNever(less(begin, end)) ? Registers(initial) : body(begin, Registers(initial));
  Registers start(initial);
  start.push_back(begin);
  Registers results = whileLoop(
      start,
      [&](Registers state) {
        state.insert(state.begin(), less(state.back(), end));
        return state;
      },
      [&](Registers state) {
        Register i = state.pop_back_val();
        state = body(i, state);
        state.push_back(CreateNSWAdd(i, step));
        return state;
      });
  results.pop_back();
  return results;
}

void Code::forEach(Register begin, Register end, function_ref<void(Register)> body) {
  forLoop(begin, end, i64(1), {}, [&](Register i, const Registers &) {
    body(i);
    return Registers();
  });
}

Registers Code::unflatten(Register position, ArrayRef<Register> extents) {
  Registers index(extents.size());
  for (size_t axis = extents.size(); axis-- > 0;) {
    index[axis] = axis == 0 ? position : rem(position, extents[axis]);
    position = axis == 0 ? position : div(position, extents[axis]);
  }
  return index;
}

void Code::forEachPoint(ArrayRef<Register> extents, Register begin, Register end,
                        function_ref<void(Register, const Registers &)> body) {
  if (extents.empty())
    return body(i64(0), {});
  if (extents.size() == 1)
    return forEach(begin, end, [&](Register position) { body(position, {position}); });
  // The last axis has a plain loop, out of which LLVM moves all that depends on the others alone.
  // They count like an odometer, so only their first index needs divisions.
  Register length = extents.back(), firstRow = div(begin, length);
  ArrayRef<Register> outer = extents.drop_back();
  auto visitRow = [&](Register row, Registers index) {
    Register offset = mul(row, length);
    forEach(max(sub(begin, offset), i64(0)), min(sub(end, offset), length), [&](Register last) {
      Registers whole = index;
      whole.push_back(last);
      body(add(offset, last), whole);
    });
    Register carry = i64(1);
    for (size_t axis = index.size() - 1; axis > 0; --axis) {
      Register next = add(index[axis], carry);
      Register wraps = CreateICmpEQ(next, outer[axis]);
      index[axis] = CreateSelect(wraps, i64(0), next);
      carry = CreateZExt(wraps, getInt64Ty());
    }
    index.front() = add(index.front(), carry);
    return index;
  };
  forLoop(firstRow, ceilDiv(end, length), i64(1), unflatten(firstRow, outer), visitRow);
}

} // namespace pliant
