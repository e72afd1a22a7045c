//===- Reference.cpp - A kernel as plain loops ----------------------------===//
// The second reading of a formula, against which every optimization is tested.
// One thread visits the elements in order, and runs each op of the body as it is
// written. There are no vectors and no tiles. An address is worked out from the
// index, with no algebra, and a sum is kept in f64.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Reference.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/cpu/Kernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant::cpu {
namespace {

class ReferenceEmitter : public KernelEmitter {
public:
  ReferenceEmitter(llvm::Function *function, func::FuncOp kernel, SizeAnalysis &sizes)
      : KernelEmitter(function, kernel, sizes), services{code, function->getArg(0)} {
    enter(ArrayRef<Register>(code.arguments()).drop_front());
  }

  void run(Operation *stage) {
    Block &body = stage->getRegion(0).front();
    Loops loops = loopsOf(stage, sizes);
    code.forEach(code.i64(0), countOf(loops), [&](Register position) {
      services.returnIfCancelled();
      bindPosition(loops, position);
      for (Operation &op : body.without_terminator())
        emit(&op);
      for (auto [result, element] : llvm::zip(stage->getResults(), body.back().getOperands()))
        if (!result.use_empty())
          write(get(element), result, body.getArguments());
    });
  }

private:
  using Emitter::emit, Emitter::read;

  void emit(Operation *op) override {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ir::LoadOp load) {
          Register guard = load.getGuard() ? get(load.getGuard()) : code.getTrue();
          auto fetch = [&] { return Registers{read(load.getTensor(), load.getIndex())}; };
          Register zero = llvm::Constant::getNullValue(typeOf(load));
          bind(load, code.ifElse(guard, fetch, [&] { return Registers{zero}; }).front());
        })
        .Case([&](ir::ReadOp access) { bind(access, read(access.getBuffer(), access.getIndex())); })
        .Case([&](ir::WriteOp access) {
          write(get(access.getValue()), access.getBuffer(), access.getIndex());
        })
        .Case([&](ir::FloorDivOp division) {
          bind(division, floorDivide(code, get(division.getDividend()), get(division.getDivisor()),
                                     Range{}, Range{}));
        })
        .Case([&](arith::AddFOp add) { bind(add, emitAdd(add)); })
        .Default([&](Operation *) { Emitter::emit(op); });
  }

  /// If one operand is a running sum, the other joins it in f64, and a product does so unrounded.
  Register emitAdd(arith::AddFOp add) {
    if (!sums.contains(add))
      return code.CreateFAdd(get(add.getLhs()), get(add.getRhs()));
    auto exactly = [&](Value value) {
      auto product = value.getDefiningOp<arith::MulFOp>();
      return product ? code.CreateFMul(widen(get(product.getLhs())), widen(get(product.getRhs())))
                     : widen(get(value));
    };
    Register left = exactly(add.getLhs());
    return code.CreateFAdd(left, exactly(add.getRhs()));
  }

  Registers emitReduce(ir::ReduceOp reduce, const Registers &running) override {
    Registers values = running;
    for (auto [number, value] : llvm::enumerate(values))
      if (termOfSum(reduce, number)) {
        sums.insert(reduce.getBody()->back().getOperand(number));
        value = widen(value);
      }
    values = Emitter::emitReduce(reduce, values);
    for (auto [result, value] : llvm::zip_equal(reduce.getResults(), values))
      if (value->getType() != typeOf(result))
        value = code.CreateFPTrunc(value, typeOf(result));
    return values;
  }

  /// The first failure is the one reported, as all have the same position.
  void emitCheck(ir::CheckOp check) override {
    code.whenRarely(code.CreateNot(get(check.getCondition())), [&] {
      services.fail(code.i64(0), check.getMessage(), get(check.getValues()));
    });
  }

  void returnIfCancelled() override { services.returnIfCancelled(); }

  Register locate(Value tensor, ValueRange index) {
    std::optional<ValueRange> operands = sizeOperandsOf(tensor);
    Register position = code.i64(0);
    for (auto [axis, i] : llvm::enumerate(index)) {
      Register size = operands ? get((*operands)[axis])
                               : code.i64(cast<ShapedType>(tensor.getType()).getDimSize(axis));
      position = code.add(code.mul(position, size), get(i));
    }
    return addressOf(tensor, position);
  }

  Register read(Value tensor, ValueRange index) {
    Type element = elementTypeOf(tensor);
    Register stored = read(memoryType(element, code.getContext()), locate(tensor, index));
    return fromMemory(code, stored, element);
  }

  void write(Register element, Value tensor, ValueRange index) {
    Register address = locate(tensor, index);
    code.CreateStore(toMemory(code, element, elementTypeOf(tensor)), address);
  }

  Register widen(Register value) { return code.CreateFPExt(value, code.getDoubleTy()); }
  llvm::Type *typeOf(Value value) { return registerType(value.getType(), code.getContext()); }

  Services services;
  /// The next values of the running sums.
  DenseSet<Value> sums;
};

} // namespace

llvm::Function *generateReference(func::FuncOp kernel, llvm::Module &module) {
  llvm::Function *function = declareKernel(kernel, module);
  SizeAnalysis sizes;
  ReferenceEmitter emitter(function, kernel, sizes);
  emitter.run(stagesOf(kernel).front());
  emitter.code.CreateRetVoid();
  return function;
}

} // namespace pliant::cpu
