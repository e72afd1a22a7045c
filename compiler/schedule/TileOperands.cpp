//===- TileOperands.cpp - A contraction as matrices in memory -------------===//

#include "compiler/schedule/TileOperands.h"

#include "compiler/ir/Pick.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

std::optional<kernels::Encoding> encodingOf(Type type) {
  using kernels::Encoding;
  return llvm::TypeSwitch<Type, std::optional<Encoding>>(type)
      .Case([](Float16Type) { return Encoding::F16; })
      .Case([](BFloat16Type) { return Encoding::BF16; })
      .Case([](Float32Type) { return Encoding::F32; })
      .Case([](Float64Type) { return Encoding::F64; })
      .Default([](Type) { return std::nullopt; });
}

/// `codes` is the plane that holds the factor if it is encoded.
static std::optional<TileOperands::Stored> storedFactor(const ProductLoops &loops, Value factor,
                                                        Plane codes, const Loops &down,
                                                        const Loops &across) {
  ir::LoadOp load = planeOf(loops.sum, codes);
  if (!load)
    load = loops.loadOf(factor);
  if (!load)
    return std::nullopt;
  if (load->hasAttr(kPackedAttribute))
    return {{load}};
  std::optional<Size> rowStride = loops.strideAlong(load, down);
  std::optional<Size> columnStride = loops.strideAlong(load, across);
  if (!rowStride || !columnStride)
    return std::nullopt;
  return {{load, *rowStride, *columnStride}};
}

static std::optional<TileOperands::Result> resultOf(const ProductLoops &loops) {
  const Stores stores(loops.stage, loops.sizes);
  Value sum = loops.sum;
  if (stores.tensors.empty() || elementTypeOf(stores.tensors.front()) != sum.getType())
    return std::nullopt;
  const Size &address = stores.address.front();
  std::optional<Size> rowStride = strideOf(address, loops.rows, loops.sizes);
  if (!rowStride || strideOf(address, loops.columns, loops.sizes) != Size(1))
    return std::nullopt;
  bool isOnlySums = llvm::equal(stores.elements, ArrayRef(sum)) && !holds<ir::CheckOp>(loops.stage);
  return {{stores.tensors.front(), *rowStride, isOnlySums}};
}

/// A group may have any number of the rows. That is written as the position of its last one, were
/// it to start at 0, and one more.
static Size rowsOfProduct(const ProductLoops &loops) {
  if (!pickOf(loops.sum))
    return tripsOf(loops.rows, loops.sizes);
  Size last = 0;
  for (const Loop &loop : loops.rows)
    last = last * loops.sizes.of(loop.extent) + loops.sizes.of(loop.index);
  return last + 1;
}

TileOperands::TileOperands(const ProductLoops &loops)
    : batches(tripsOf(loops.batch, loops.sizes)), m(rowsOfProduct(loops)),
      n(tripsOf(loops.columns, loops.sizes)), k(tripsOf(loops.terms, loops.sizes)),
      a(storedFactor(loops, loops.sum.getA(), Plane::CodesOfA, loops.rows, loops.terms)),
      b(storedFactor(loops, loops.sum.getB(), Plane::Words, loops.terms, loops.columns)),
      result(resultOf(loops)) {}

Size TileOperands::valueOf(plan::Quantity quantity, plan::TileGrainAttr grain) const {
  switch (quantity) {
  case plan::Quantity::M:
    return m;
  case plan::Quantity::N:
    return n;
  case plan::Quantity::K:
    return k;
  case plan::Quantity::TermsPerRow:
    return floorDiv(k, max(m, 1));
  case plan::Quantity::EntriesOfB:
    return k * n;
  case plan::Quantity::RowStrideOfB:
    return b->rowStride;
  case plan::Quantity::Work:
    return batches * (m + grain.getReading()) * (n + grain.getReading()) *
           (k + grain.getEpilogue());
  }
  llvm_unreachable("every quantity has a case");
}

} // namespace pliant
