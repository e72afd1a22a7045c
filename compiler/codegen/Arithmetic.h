//===- Arithmetic.h - The arith and math dialects as LLVM instructions ----===//
// Everything here works on scalars and on vectors alike.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/Code.h"
#include "compiler/sizes/Size.h"

#include "mlir/IR/Operation.h"

namespace pliant {

/// A tensor is its address. A bf16 is its bits, as few machines can convert it.
llvm::Type *registerType(mlir::Type type, llvm::LLVMContext &context);
/// The same for an element in memory, where a bool takes a byte.
llvm::Type *memoryType(mlir::Type element, llvm::LLVMContext &context);

Register constantOf(Code &code, mlir::TypedAttr value);
/// What an arith or math `op` makes of `operands`. Rarer functions call the C library's names.
Register compute(Code &code, mlir::Operation *op, Registers operands);
/// `pliant.floor_div`, for operands within these ranges.
Register floorDivide(Code &code, Register a, Register b, Range ofA, Range ofB);

/// Between an `element` as memory holds it, and as formulas see it.
Register fromMemory(Code &code, Register stored, mlir::Type element);
Register toMemory(Code &code, Register value, mlir::Type element);

} // namespace pliant
