//===- Builder.h - The state behind the builder's operations --------------===//
// For the files of this directory that make IR. Operations that are written in
// terms of other operations, and importers, have no need of it.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Counts.h"
#include "compiler/builder/core/Growth.h"
#include "compiler/builder/core/Nesting.h"
#include "compiler/builder/core/Tensor.h"
#include "compiler/ir/Ops.h"
#include "compiler/ir/Program.h"
#include "compiler/ir/SizeAnalysis.h"

namespace pliant {

class Builder {
public:
  /// Becomes the current builder, and appends to `entry`.
  Builder(Program &program, mlir::Block *entry);
  /// Or writes ahead of `formula`, in its name.
  Builder(Program &program, ir::GenerateOp formula) : Builder(program, formula->getBlock()) {
    ops.setInsertionPoint(formula);
    location = formula.getLoc();
  }
  ~Builder();
  Builder(const Builder &) = delete;
  Builder &operator=(const Builder &) = delete;

  static Builder &current();

  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return Op::create(ops, location, std::forward<Args>(args)...);
  }
  /// For a pure op without regions: folds it, or reuses an equal one.
  template <typename Op, typename... Args>
  mlir::Value compute(Args &&...args) {
    return simplify(create<Op>(std::forward<Args>(args)...));
  }

  mlir::Type storageType(DType dtype) { return pliant::storageType(dtype, ops.getContext()); }
  mlir::Type computeType(DType dtype) { return pliant::computeType(storageType(dtype)); }
  /// Static where `shape` is constant.
  mlir::RankedTensorType tensorType(llvm::ArrayRef<Size> shape, DType dtype);

  mlir::Value valueOf(const Size &size);
  llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Size> all);
  Size sizeOf(mlir::Value value) { return resolve(sizes.of(value)); }
  /// A symbol for `value`, which is a valid size.
  Size bind(mlir::Value value);
  /// Whether `size` cannot overflow, given the tensors that have been made on the way here.
  bool fits(const Size &size) const;

  /// Rewrites `size` by all that has been checked on the way here.
  Size resolve(Size size) const;
  Sizes resolve(llvm::ArrayRef<Size> all) const;
  void learn(const Atom &atom, const Size &value) { scopes.back().facts[&atom] = value; }
  /// Returns false if `condition` has been checked already.
  bool markChecked(mlir::Value condition);
  /// Only the host's checks count, since a kernel goes on after a failure.
  bool isChecked(mlir::Value condition) const;

  /// A block of a region that is yet to get its op. It lives as long as the builder, so that the
  /// analysis never meets a freed value, however the attempt to build it ends.
  mlir::Block *newBlock(mlir::TypeRange arguments = {});
  /// Both add arguments to the block that is being built.
  Index addIndex(llvm::ArrayRef<Size> extents);
  Scalars addScalars(llvm::ArrayRef<Scalar> like);
  /// Hands a new block over.
  static void attach(mlir::Block *block, mlir::Region &region);

  /// While it lives, operations go at the end of a block, and facts stay there.
  class Inside {
  public:
    enum Where : uint8_t { Host, Kernel };

    Inside(mlir::Block *block, Where where);
    /// As for the enclosing block.
    explicit Inside(mlir::Block *block);
    ~Inside();
    Inside(const Inside &) = delete;
    Inside &operator=(const Inside &) = delete;

  private:
    mlir::OpBuilder::InsertionGuard guard;
  };
  int64_t depth() const { return std::ssize(scopes); }
  bool inKernel() const { return scopes.back().inKernel; }

  Program &program;
  mlir::OpBuilder ops;
  mlir::Location location;
  SizeAnalysis sizes;
  Nesting nesting;
  /// By the view that `prefixOf` made of each.
  llvm::DenseMap<mlir::Value, Store> stores;
  /// "dimension 1 of input 'mask'", for the notes under an error.
  llvm::DenseMap<const Atom *, std::string> descriptions;

private:
  struct SameComputation : llvm::DenseMapInfo<mlir::Operation *> {
    static unsigned getHashValue(const mlir::Operation *op);
    static bool isEqual(const mlir::Operation *a, const mlir::Operation *b);
  };
  struct Scope {
    bool inKernel = false;
    llvm::DenseMap<const Atom *, Size> facts;
    Counts counts;
    llvm::DenseSet<mlir::Value> checked;
    llvm::DenseSet<mlir::Operation *, SameComputation> computed;
  };

  mlir::Value simplify(mlir::Operation *op);

  Builder *previous;
  std::vector<Scope> scopes;
  /// Holds the new blocks, so that each has a parent op, as much of MLIR assumes.
  mlir::OwningOpRef<mlir::ModuleOp> pending;
};

/// Gives a literal the dtype of `partner`, and otherwise requires the two to have one dtype.
void unify(Scalar &scalar, Scalar &partner);
/// The same against a dtype.
Scalar requireDType(Scalar scalar, DType dtype);
Scalars requireDTypes(llvm::ArrayRef<Scalar> scalars, llvm::ArrayRef<Scalar> like);

llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Scalar> scalars);
/// `values` under the dtypes of `like`.
Scalars scalarsLike(mlir::ValueRange values, llvm::ArrayRef<Scalar> like);
/// For a value that is about to be used as a size: if it is arithmetic on sizes that might have
/// overflowed, checks that it has not, and returns its polynomial.
Size requireNoOverflow(const Size &size);
/// `x`'s memory under `shape`, with no check.
Tensor reinterpret(const Tensor &x, llvm::ArrayRef<Size> shape);

} // namespace pliant
