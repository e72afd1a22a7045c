//===- FindPicks.cpp - Read gathered matrices where they are --------------===//
// A model may gather a matrix for each row, and then multiply. The rows are put in
// order of their matrices instead, and pick them (ir/Pick.h), so none is copied:
//
//   g[i,k,j] = w[e[i],k,j];  y[i,j] = sum_k x[i,k] g[i,k,j]
//     =>   z[r,j] = sum_k x[position[r],k] w[pick(r),k,j];  y[i,j] = z[place[i],j]
//
// A gather of the rows for any such product gets its indices checked ahead of it, so
// that it can fuse into the left factor.
//
// Expects: views inlined.
// Ensures: a GPU's program has no picks, as its tiles know no groups.
// Leaves:  a gather that fills in what is out of range.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/builder/core/Known.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/ops/GroupedProducts.h"
#include "compiler/ir/Pick.h"
#include "compiler/transforms/FindContractions.h"
#include "compiler/transforms/InPlace.h"
#include "compiler/transforms/Inline.h"
#include "compiler/transforms/MatrixIndex.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Restatement.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant {

using mlir::Value;

//===----------------------------------------------------------------------===//
// Gathers
//===----------------------------------------------------------------------===//

namespace {

/// A formula that only reads a tensor, at a place on one axis that data chooses.
struct Gather {
  Value number() const { return load.getIndex()[axis]; }

  mutable ir::GenerateOp formula;
  mutable ir::LoadOp load;
  size_t axis;
};

} // namespace

/// The load that `formula` gives the element of, wherever its checks hold.
static ir::LoadOp checkedLoadOf(ir::GenerateOp formula) {
  const Value element = formula.getBody()->back().getOperand(0);
  auto choice = element.getDefiningOp<mlir::arith::SelectOp>();
  const Value guard = choice ? choice.getCondition() : Value();
  auto load = (choice ? choice.getTrueValue() : element).getDefiningOp<ir::LoadOp>();
  auto checksGuard = [&](ir::CheckOp check) { return check.getCondition() == guard; };
  const bool isChecked = !guard || llvm::any_of(formula.getOps<ir::CheckOp>(), checksGuard);
  return load && load.getGuard() == guard && isChecked ? load : nullptr;
}

/// The gather that `read` takes an element of, if it does.
static std::optional<Gather> gatherReadBy(ir::LoadOp read) {
  auto formula =
      read && !read.getGuard() ? read.getTensor().getDefiningOp<ir::GenerateOp>() : nullptr;
  if (!formula || formula.getNumResults() != 1 || holdsFold(formula) ||
      holds<mlir::scf::WhileOp>(formula) || readsWhatIsUpdatedBefore(formula, read))
    return std::nullopt;
  ir::LoadOp load = checkedLoadOf(formula);
  if (!load || load->getParentOp() != formula)
    return std::nullopt;
  auto isData = [&](Value position) {
    return llvm::any_of(sourcesOf(position, formula), [&](Value source) {
      return source.getDefiningOp<ir::LoadOp>() && source.getParentBlock() == formula.getBody();
    });
  };
  const auto index = load.getIndex();
  if (llvm::count_if(index, isData) != 1)
    return std::nullopt;
  return Gather{formula, load, static_cast<size_t>(llvm::find_if(index, isData) - index.begin())};
}

/// The axes of `stage` that any of `values` depends on.
static IndexGroup axesBehind(mlir::ValueRange values, ir::GenerateOp stage, SizeAnalysis &sizes) {
  IndexGroup axes;
  for (int64_t axis : spanningAxes(stage)) {
    const Value index = stage.getBody()->getArgument(axis);
    if (llvm::any_of(values, [&](Value value) { return dependsOn(value, index, stage); })) {
      axes.indices.push_back(index);
      axes.extents.push_back(sizes.of(stage.getSizes()[axis]));
    }
  }
  return axes;
}

/// Moves the checks of `gather` into a formula of its indices, which it then trusts.
static void checkAhead(const Gather &gather, Program &program) {
  const auto checks = llvm::to_vector(gather.formula.getOps<ir::CheckOp>());
  if (checks.empty())
    return;
  Builder builder(program, gather.formula);
  const Size count = builder.sizes.shapeOf(gather.load.getTensor())[gather.axis];
  check((count > 0) | equal(product(builder.sizes.of(gather.formula.getSizes())), 0),
        "there is nothing to gather from");
  llvm::SmallVector<Value> needed{gather.number()};
  for (ir::CheckOp own : checks)
    llvm::append_range(needed, own->getOperands());
  const Hoisted numbers(gather.formula, needed, [&](Restatement &at) {
    for (ir::CheckOp own : checks)
      builder.create<ir::CheckOp>(
          at(own.getCondition()).value(), own.getMessage(),
          llvm::map_to_vector(own.getValues(), [&](Value value) { return at(value).value(); }));
    return max(min(at(gather.number()).size(), count - 1), 0);
  });

  const Builder::Inside inside(gather.formula.getBody(), Builder::Inside::Kernel);
  builder.ops.setInsertionPoint(gather.load);
  gather.load.getIndexMutable()[gather.axis].set(numbers.read().value());
  gather.load.getGuardMutable().clear();
  gather.formula.getBody()->back().setOperand(0, gather.load);
  for (ir::CheckOp own : checks)
    own.erase();
}

//===----------------------------------------------------------------------===//
// Matrices
//===----------------------------------------------------------------------===//

/// Whether `read`, a factor beside `other`, takes from `gather` a whole matrix for each row.
static bool readsMatrices(ir::LoadOp read, const Gather &gather, Value other,
                          const SumOfProducts &sum) {
  auto stage = mlir::cast<ir::GenerateOp>(sum.op->getParentOp());
  llvm::SmallVector<Value> choice, entry;
  for (auto [index, position] :
       llvm::zip_equal(gather.formula.getBody()->getArguments(), read.getIndex()))
    (dependsOn(gather.number(), index, gather.formula) ? choice : entry).push_back(position);
  auto isSummed = [&](Value position) { return dependsOn(position, sum.index, stage); };
  SizeAnalysis sizes;
  const IndexGroup rows = axesBehind(choice, stage, sizes);
  auto isColumn = [&](Value index) {
    return !llvm::is_contained(rows.indices, index) && !dependsOn(other, index, stage);
  };
  return llvm::none_of(choice, isSummed) && llvm::any_of(entry, isSummed) &&
         llvm::any_of(axesBehind(entry, stage, sizes).indices, isColumn);
}

/// Computes `sum` ahead of its stage, by rows that are in order of the place on `axis` that `read`
/// takes. Leaves the sum without a use.
static void sumInOrder(const SumOfProducts &sum, ir::LoadOp read, size_t axis, Program &program) {
  auto stage = mlir::cast<ir::GenerateOp>(sum.op->getParentOp());
  Builder builder(program, stage);
  const Value number = read.getIndex()[axis], total = sum.op->getResult(0);
  const Size count = builder.sizes.shapeOf(read.getTensor())[axis];
  const IndexGroup rows = axesBehind(number, stage, builder.sizes);
  IndexGroup rest;
  const IndexGroup all = axesBehind(total, stage, builder.sizes);
  for (auto [index, extent] : llvm::zip_equal(all.indices, all.extents))
    if (!llvm::is_contained(rows.indices, index)) {
      rest.indices.push_back(index);
      rest.extents.push_back(extent);
    }

  const Tensors numbers = generateKernel(rows.extents, [&](const Index &i) {
    Restatement at(stage);
    at.bind(rows.indices, i);
    return Scalars{at(number)};
  });
  const Ordering order = orderPicks(numbers.front(), count);
  const Tensors sums = generateKernel(joined({rows.count(), rest.extents}), [&](const Index &i) {
    Restatement row(stage);
    row.bind(rows.indices, unflatten(order.positions.at({i[0]}).size(), rows.extents));
    row.bind(rest.indices, after(i, 1));
    const Size pick = pickAmong(order.picks.at({i[0]}).size(), count);
    const Shape extents = builder.sizes.of(extentsOf(sum.op));
    return Scalars{row.sumOver(sum.index, extents, dtypeOf(total.getType()), [&](Restatement &at) {
      Index entry;
      for (auto [own, position] : llvm::enumerate(read.getIndex()))
        entry.push_back(own == axis ? pick : at(position).size());
      const Scalar left = at(sum.a == read ? sum.b : sum.a);
      const Tensor matrices(read.getTensor(), dtypeOf(elementTypeOf(read.getTensor())));
      return left * Scalar(matrices.at(entry).value(), left.dtype());
    })};
  });

  const Builder::Inside inside(stage.getBody(), Builder::Inside::Kernel);
  builder.ops.setInsertionPoint(sum.op);
  const Size place = order.places.at({rows.position()}).size();
  sum.op->getResult(0).replaceAllUsesWith(
      sums.front().at(joined({place, builder.sizes.of(rest.indices)})).value());
}

/// Returns whether `factor` was a gather of matrices.
static bool pickInPlace(const SumOfProducts &sum, Value factor, Value other, Program &program) {
  auto read = factor.getDefiningOp<ir::LoadOp>();
  const std::optional<Gather> gather = gatherReadBy(read);
  if (!gather || !read->hasOneUse() || !readsMatrices(read, *gather, other, sum))
    return false;
  checkAhead(*gather, program);
  auto direct = computeAt(gather->formula, read).getDefiningOp<ir::LoadOp>();
  read.replaceAllUsesWith(direct.getResult());
  read.erase();

  auto stage = mlir::cast<ir::GenerateOp>(sum.op->getParentOp());
  const bool hasEpilogue = stage.getBody()->back().getOperand(0).getDefiningOp() != sum.op;
  sumInOrder(*sumOfProductsIn(stage), direct, gather->axis, program);
  sum.op->erase();
  // All that is left is to find a row.
  if (!hasEpilogue && !holds<ir::CheckOp>(stage))
    inlineIntoReaders(stage);
  return true;
}

void findPicks(Program &program, const Target &target) {
  if (target.gpu)
    return program.module->walk([](ir::BindOp symbol) { symbol->removeAttr(kPickAttribute); });
  for (ir::GenerateOp stage : formulasOf(*program.module)) {
    const std::optional<SumOfProducts> sum = sumOfProductsIn(stage);
    if (!sum)
      continue;
    if (!pickBehind(sum->b, stage)) {
      if (!pickInPlace(*sum, sum->b, sum->a, program))
        pickInPlace(*sum, sum->a, sum->b, program);
    } else if (const std::optional<Gather> rows =
                   gatherReadBy(sum->a.getDefiningOp<ir::LoadOp>())) {
      checkAhead(*rows, program);
    }
  }
}

} // namespace pliant
