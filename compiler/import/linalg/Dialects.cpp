//===- Dialects.cpp - The upstream dialects that a file may use -----------===//
#include "compiler/import/mlir/Syntax.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Shape/IR/Shape.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace pliant::text::upstream {

void addDialects(mlir::DialectRegistry &registry) {
  // torch-mlir leaves an unused `ml_program.global` in every file.
  registry
      .insert<mlir::affine::AffineDialect, mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect,
              mlir::complex::ComplexDialect, mlir::index::IndexDialect, mlir::linalg::LinalgDialect,
              mlir::math::MathDialect, mlir::ml_program::MLProgramDialect, mlir::scf::SCFDialect,
              mlir::shape::ShapeDialect, mlir::tensor::TensorDialect, mlir::ub::UBDialect>();
  addIreeSyntax(registry);
  addLinalgExtSyntax(registry);
  addOlderOps(registry);
}

} // namespace pliant::text::upstream
