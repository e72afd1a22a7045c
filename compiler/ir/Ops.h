//===- Ops.h - The pliant dialect -----------------------------------------===//
#pragma once

#include "runtime/abi/DType.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "compiler/ir/Dialect.h.inc"

#define GET_OP_CLASSES
#include "compiler/ir/Ops.h.inc"

namespace pliant {

/// Everything that the core IR may contain.
void registerCoreDialects(mlir::DialectRegistry &registry);

/// The element type of a tensor of `dtype`. Narrow types are bytes.
mlir::Type storageType(DType dtype, mlir::MLIRContext *context);
/// The dtype that is stored as `type` and has arithmetic.
DType dtypeOf(mlir::Type type, bool isUnsigned = false);
/// The type in which elements of that type are read and written.
mlir::Type computeType(mlir::Type storage);
mlir::Type elementTypeOf(mlir::Value tensor);
size_t rankOf(mlir::Value tensor);
int64_t bytesOf(mlir::Type storage);
/// Of a tensor of a static shape.
int64_t bytesIn(mlir::Value tensor);

/// The operands that give the sizes of `tensor`. Nothing if only its static type does.
std::optional<mlir::ValueRange> sizeOperandsOf(mlir::Value tensor);
/// Looks through the ops that only give a tensor's memory a new name.
mlir::Value memoryOf(mlir::Value tensor);

mlir::Value constantI64(mlir::OpBuilder &builder, mlir::Location location, int64_t value);
/// The model's name for where an op came from, or nothing.
std::string originOf(mlir::Location location);

} // namespace pliant
