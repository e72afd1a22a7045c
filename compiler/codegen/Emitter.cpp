//===- Emitter.cpp - Scalar ops of the core IR as LLVM instructions -------===//

#include "compiler/codegen/Emitter.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/Summation.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

void Emitter::bind(ValueRange values, ArrayRef<Register> contents) {
  for (auto [value, content] : llvm::zip_equal(values, contents))
    bind(value, content);
}

Register Emitter::get(Value value) const {
  assert(bound.contains(value) && "an operand was not emitted");
  return bound.lookup(value);
}

Registers Emitter::get(ValueRange values) const {
  return llvm::map_to_vector<4>(values, [&](Value value) { return get(value); });
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

Register Emitter::broadcast(Registers operands) {
  code.spread(operands);
  Register result = operands.pop_back_val();
  for (Register size : llvm::reverse(operands))
    result = code.CreateSelect(code.CreateICmpEQ(size, llvm::ConstantInt::get(size->getType(), 1)),
                               result, size);
  return result;
}

Register Emitter::evaluate(const Atom &atom) {
  Registers operands;
  for (const Size &operand : atom.operands)
    operands.push_back(evaluate(operand));
  code.spread(operands);
  switch (atom.kind) {
  case Atom::Kind::Symbol:
    return get(SizeAnalysis::valueOf(atom));
  case Atom::Kind::FloorDiv:
    return floorDivide(code, operands[0], operands[1], atom.operands[0].range(),
                       atom.operands[1].range());
  case Atom::Kind::Min:
    return code.min(operands[0], operands[1]);
  case Atom::Kind::Max:
    return code.max(operands[0], operands[1]);
  case Atom::Kind::Broadcast:
    return broadcast(operands);
  }
  llvm_unreachable("unknown kind of atom");
}

Register Emitter::evaluate(const Size &size) {
  // Scalars are combined before they meet any vector.
  auto combine = [&](llvm::Instruction::BinaryOps how, Registers operands) {
    llvm::partition(operands, std::not_fn(isVector));
    return std::accumulate(operands.begin() + 1, operands.end(), operands.front(),
                           [&](Register a, Register b) {
                             std::array pair{a, b};
                             code.spread(pair);
                             return code.CreateBinOp(how, pair[0], pair[1]);
                           });
  };
  Registers terms;
  for (const Size::Term &term : size.terms()) {
    Registers factors;
    if (term.coefficient != 1 || term.factors.empty())
      factors.push_back(code.i64(term.coefficient));
    for (const Atom *factor : term.factors)
      factors.push_back(evaluate(*factor));
    terms.push_back(combine(llvm::Instruction::Mul, factors));
  }
  return terms.empty() ? code.i64(0) : combine(llvm::Instruction::Add, terms);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Register Emitter::addressOf(Value tensor, Register position) {
  return code.CreateGEP(memoryType(elementTypeOf(tensor), code.getContext()), get(tensor),
                        position);
}

Register Emitter::load(Value tensor, const Size &position, Register guard) {
  llvm::Type *type = memoryType(elementTypeOf(tensor), code.getContext());
  auto fetch = [&] { return Registers{read(type, addressOf(tensor, evaluate(position)))}; };
  auto skip = [&] { return Registers{llvm::Constant::getNullValue(type)}; };
  return fromMemory(code, (guard ? code.ifElse(guard, fetch, skip) : fetch()).front(),
                    elementTypeOf(tensor));
}

void Emitter::store(Register element, Value tensor, const Size &position) {
  Register address = addressOf(tensor, evaluate(position));
  code.CreateStore(toMemory(code, element, elementTypeOf(tensor)), address);
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

void Emitter::poll(Operation *loop) {
  if (loop->hasAttr(kPollsAttribute))
    returnIfCancelled();
}

Registers Emitter::foldOver(ir::ReduceOp reduce, size_t count, const Registers &running,
                            function_ref<Registers(const Registers &)> step) {
  if (count == 0)
    return step(running);
  Value extent = reduce.getSizes()[count - 1];
  const bool unroll = llvm::is_contained(planOf<plan::FoldAttr>(reduce).getUnrolled(), count - 1);
  auto trip = [&](Register i, const Registers &values) {
    bind(reduce.getIndex()[count - 1], i);
    return step(values);
  };
  return foldOver(reduce, count - 1, running, [&](Registers values) {
    if (unroll) {
      for (int64_t i = 0, trips = *sizes.of(extent).constant(); i < trips; ++i)
        values = trip(code.i64(i), values);
      return values;
    }
    // However long the outermost axis is, it takes no time if another is empty.
    Register end = get(extent);
    for (Value inner : count == 1 ? ValueRange(reduce.getSizes().drop_front()) : ValueRange())
      end = code.CreateSelect(code.less(code.i64(0), get(inner)), end, code.i64(0));
    return code.forLoop(code.i64(0), end, code.i64(1), values, trip);
  });
}

Registers Emitter::emitReduce(ir::ReduceOp reduce, const Registers &running) {
  auto step = [&](const Registers &values) {
    poll(reduce);
    Registers arguments = get(reduce.getIndex());
    arguments.append(values);
    Registers next = emit(*reduce.getBody(), arguments);
    for (auto [value, earlier] : llvm::zip_equal(next, values)) {
      std::array pair{value, earlier};
      code.spread(pair);
      value = pair.front();
    }
    return next;
  };
  Summation sums(code, reduce, planOf<plan::FoldAttr>(reduce).getCarryEvery());
  return sums.finish(foldOver(reduce, reduce.getSizes().size(), sums.start(running),
                              [&](const Registers &state) { return sums.advance(state, step); }));
}

Registers Emitter::emit(Block &block, ArrayRef<Register> arguments) {
  bind(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    emit(&op);
  return get(block.back().getOperands());
}

/// The factors and the running sum, if `add` is the step of a sum of products.
static std::optional<std::array<Value, 3>> multiplyAddOf(arith::AddFOp add) {
  auto sum = dyn_cast<ir::ReduceOp>(add->getParentOp());
  for (size_t number = 0; sum && number < sum.getNumResults(); ++number)
    if (arith::MulFOp product = productInSum(sum, number);
        product && combinerOf(sum, number) == add)
      return {{product.getLhs(), product.getRhs(), sum.getRunning()[number]}};
  return std::nullopt;
}

void Emitter::emit(Operation *op) {
  auto run = [&](Region &region, const Registers &arguments) {
    return region.empty() ? Registers() : emit(region.front(), arguments);
  };
  Registers results =
      llvm::TypeSwitch<Operation *, Registers>(op)
          .Case<ir::BindOp, ir::OpaqueOp, ir::ReshapeOp>(
              [&](auto) { return Registers{get(op->getOperand(0))}; })
          .Case([&](ir::FloorDivOp division) {
            Value a = division.getDividend(), b = division.getDivisor();
            return Registers{
                floorDivide(code, get(a), get(b), sizes.of(a).range(), sizes.of(b).range())};
          })
          .Case([&](ir::BroadcastOp) { return Registers{broadcast(get(op->getOperands()))}; })
          .Case([&](ir::LoadOp read) {
            Value tensor = read.getTensor();
            return Registers{load(tensor, sizes.addressOf(tensor, read.getIndex()),
                                  read.getGuard() ? get(read.getGuard()) : nullptr)};
          })
          .Case([&](ir::ReadOp read) {
            Value buffer = read.getBuffer();
            return Registers{load(buffer, sizes.addressOf(buffer, read.getIndex()), nullptr)};
          })
          .Case([&](ir::WriteOp write) {
            Value buffer = write.getBuffer();
            store(get(write.getValue()), buffer, sizes.addressOf(buffer, write.getIndex()));
            return Registers();
          })
          .Case([&](ir::CheckOp check) {
            emitCheck(check);
            return Registers();
          })
          .Case([&](ir::ReduceOp reduce) { return emitReduce(reduce, get(reduce.getInitial())); })
          .Case([&](arith::AddFOp add) {
            std::optional<std::array<Value, 3>> fused = multiplyAddOf(add);
            if (!fused)
              return Registers{compute(code, op, get(op->getOperands()))};
            Registers operands = get(ValueRange(ArrayRef(*fused)));
            code.spread(operands);
            return Registers{code.CreateFMA(operands[0], operands[1], operands[2])};
          })
          .Case([&](scf::IfOp branch) {
            return code.ifElse(
                get(branch.getCondition()), [&] { return run(branch.getThenRegion(), {}); },
                [&] { return run(branch.getElseRegion(), {}); });
          })
          .Case([&](scf::ForOp loop) {
            auto spread = [&](const Registers &state) {
              return llvm::map_to_vector<4>(state,
                                            [&](Register it) { return spreadOverLanes(it); });
            };
            return code.forLoop(get(loop.getLowerBound()), get(loop.getUpperBound()),
                                get(loop.getStep()), spread(get(loop.getInitArgs())),
                                [&](Register i, Registers state) {
                                  poll(loop);
                                  state.insert(state.begin(), i);
                                  return spread(run(loop.getRegion(), state));
                                });
          })
          .Case([&](scf::WhileOp loop) {
            return code.whileLoop(
                get(loop.getInits()),
                [&](const Registers &state) { return run(loop.getBefore(), state); },
                [&](const Registers &state) {
                  poll(loop);
                  return run(loop.getAfter(), state);
                });
          })
          .Default(
              [&](Operation *) { return Registers{compute(code, op, get(op->getOperands()))}; });
  bind(op->getResults(), results);
}

} // namespace pliant
