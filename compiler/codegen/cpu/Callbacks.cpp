//===- Callbacks.cpp - Functions that the tile kernels call ---------------===//

#include "compiler/codegen/cpu/Callbacks.h"

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/cpu/Record.h"
#include "kernels/Contraction.h"

using namespace mlir;

namespace pliant::cpu {

Register Callbacks::onRows(StringRef role, Value value, const Loops &down,
                           function_ref<void(TaskEmitter &, const BlockRow &)> visit) const {
  llvm::Type *entry = registerType(value.getType(), emitter.code.getContext());
  // The rows of a group count from its first.
  const bool isGroup = !down.empty() && !batch.empty() && batch.back().index == down.back().index;
  auto body = [&](TaskEmitter &inner, ArrayRef<Register> arguments) -> Register {
    using kernels::Block;
    Code &code = inner.code;
    const Record<Block> block(code, arguments[0]);
    Register data = block.get(&Block::data), stride = block.get(&Block::stride);
    Register matrix = block.get(&Block::batch), top = block.get(&Block::row);
    if (isGroup)
      top = code.add(top, code.rem(matrix, inner.countOf(down)));
    Register bottom = code.add(top, block.get(&Block::rows));
    Register left = block.get(&Block::column), right = code.add(left, block.get(&Block::columns));
    inner.bindPosition(batch, matrix);
    code.forEachPoint(inner.extentsOf(down), top, bottom, [&](Register i, const Registers &at) {
      inner.bindIndex(down, at);
      Register columnZero = code.sub(code.mul(code.sub(i, top), stride), left);
      auto addressOf = [&](Register j) {
        return code.CreateGEP(entry, data, code.add(columnZero, j));
      };
      visit(inner, {{left, right}, addressOf});
    });
    return nullptr;
  };
  return emitter.closure(role, emitter.code.getVoidTy(), emitter.code.getPtrTy(), body);
}

Register Callbacks::epilogue(Operation *stage, Value sum, const Loops &rows,
                             const Loops &columns) const {
  llvm::Type *entry = registerType(sum.getType(), emitter.code.getContext());
  return onRows("epilogue", sum, rows, [&](TaskEmitter &inner, const BlockRow &row) {
    auto loadSums = [&](Register j) { inner.bind(sum, inner.loadRun(entry, row.addressOf(j))); };
    inner.runStage(stage, columns, row.columns, sum, loadSums);
  });
}

Register Callbacks::locate(Value tensor, ValueRange index, const Ops &ops) const {
  auto body = [&](TaskEmitter &inner, ArrayRef<Register> arguments) {
    inner.bindPosition(batch, arguments[0]);
    inner.emitAll(ops);
    return inner.addressOf(tensor, inner.evaluate(inner.sizes.addressOf(tensor, index)));
  };
  return emitter.closure("locate", emitter.code.getPtrTy(), emitter.code.getInt64Ty(), body);
}

} // namespace pliant::cpu
