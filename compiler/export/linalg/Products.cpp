//===- Products.cpp - matmul, batch_matmul and contract -------------------===//
// The roles are the batch `b`, the rows `m`, the columns `n` and the terms `k`.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/NamedOps.h"
#include "compiler/export/linalg/Roles.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace pliant::exported {

namespace {

/// The sum of `a` times `b`, neither of which is read through a window.
struct Product {
  const Nest &nest;
  Read a, b;
  SmallVector<unsigned> ofA = *a.order(), ofB = *b.order(), ofResult = nest.spanningLoops();

  bool isContraction() const {
    auto isRead = [&](unsigned loop) {
      const int readers = llvm::is_contained(ofA, loop) + llvm::is_contained(ofB, loop);
      return nest.loops[loop].isReduction ? readers == 2
                                          : readers > 0 || nest.loops[loop].extent == 1;
    };
    return llvm::all_of(llvm::seq<unsigned>(nest.loops.size()), isRead);
  }

  /// The first `batched` loops of the result count as the batch, even if only one factor has them.
  Roles rolesWith(size_t batched) const {
    Roles roles(nest);
    for (const unsigned loop : ofA)
      roles.letters[loop] = nest.loops[loop].isReduction ? 'k' : 'm';
    for (const unsigned loop : ofB)
      if (!nest.loops[loop].isReduction)
        roles.letters[loop] = roles.letters[loop] == 'm' ? 'b' : 'n';
    for (const unsigned loop : ArrayRef(ofResult).take_front(batched))
      roles.letters[loop] = 'b';
    return roles;
  }

  std::optional<Shaped> asMatmul(const Roles &roles, Start start) const;
  std::optional<Shaped> asContract(Start start) const;
};

} // namespace

/// For the loops `all`, the maps of operands with these `layouts`.
static ArrayAttr mapsOf(Builder &builder, StringRef all, ArrayRef<StringRef> layouts) {
  return builder.getAffineMapArrayAttr(llvm::map_to_vector(layouts, [&](StringRef layout) {
    const auto loops =
        llvm::map_to_vector(layout, [&](char it) -> unsigned { return all.find(it); });
    return AffineMap::getMultiDimMapWithTargets(all.size(), loops, builder.getContext());
  }));
}

std::optional<Shaped> Product::asMatmul(const Roles &roles, Start start) const {
  const bool hasBatch = roles.letters.find('b') != std::string::npos;
  auto firstFit = [&](ArrayRef<unsigned> loops, std::initializer_list<StringRef> layouts) {
    const StringRef *found =
        llvm::find_if(layouts, [&](StringRef it) { return roles.fits(loops, it); });
    return found == layouts.end() ? StringRef() : *found;
  };
  const StringRef left =
      hasBatch ? firstFit(ofA, {"bmk", "bkm", "mk"}) : firstFit(ofA, {"mk", "km"});
  const StringRef right =
      hasBatch ? firstFit(ofB, {"bkn", "bnk", "kn"}) : firstFit(ofB, {"kn", "nk"});
  const StringRef result = firstFit(ofResult, {hasBatch ? "bmn" : "mn"});
  auto expands = [&](char role) { return canExpandInto(nest.extentsOf(roles.all(role))); };
  if (left.empty() || right.empty() || result.empty() || !llvm::all_of(result, expands))
    return std::nullopt;

  Writer &writer = nest.writer;
  const Values factors{reshape(writer, nest.fetch(a), roles.shapeOf(left)).value,
                       reshape(writer, nest.fetch(b), roles.shapeOf(right)).value};
  const Shaped sums = start(roles.shapeOf(result));
  Operation *op =
      hasBatch ? linalg::BatchMatmulOp::create(writer.ops, factors, sums.value).getOperation()
               : linalg::MatmulOp::create(writer.ops, factors, sums.value);
  op->setAttr("indexing_maps",
              mapsOf(writer.ops, hasBatch ? "bmnk" : "mnk", {left, right, result}));
  return Shaped{op->getResult(0), sums.shape};
}

std::optional<Shaped> Product::asContract(Start start) const {
  if (!nest.loops.back().isReduction)
    return std::nullopt;
  // Here each loop has a letter of its own.
  Roles roles(nest);
  std::string all;
  for (auto [number, loop] : llvm::enumerate(nest.loops))
    if (loop.extent != 1)
      all += roles.letters[number] = static_cast<char>('!' + number);

  Writer &writer = nest.writer;
  const Values factors{reshape(writer, nest.fetch(a), nest.extentsOf(ofA)).value,
                       reshape(writer, nest.fetch(b), nest.extentsOf(ofB)).value};
  const Shaped sums = start(nest.extentsOf(ofResult));
  const ArrayAttr maps =
      mapsOf(writer.ops, all, {roles.spell(ofA), roles.spell(ofB), roles.spell(ofResult)});
  return Shaped{
      linalg::ContractOp::create(writer.ops, sums.value.getType(), factors, sums.value, maps)
          ->getResult(0),
      sums.shape};
}

std::optional<Shaped> writeProduct(const Nest &nest, const Read &a, const Read &b, Start start) {
  if (!a.order() || !b.order())
    return std::nullopt;
  const Product products[] = {{nest, a, b}, {nest, b, a}};
  if (!products[0].isContraction())
    return std::nullopt;
  const size_t rank = products[0].ofResult.size();
  for (const size_t batched : {size_t{0}, rank - std::min<size_t>(rank, 2)})
    for (const Product &product : products)
      if (std::optional<Shaped> result = product.asMatmul(product.rolesWith(batched), start))
        return result;
  return products[0].asContract(start);
}

} // namespace pliant::exported
