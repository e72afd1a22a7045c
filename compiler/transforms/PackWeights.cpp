//===- PackWeights.cpp - Store constant factors as the tiles read them ----===//
// A contraction's constant B, under whatever view, is rewritten as strips of
// columns, so that a tile streams it from consecutive addresses. Their width goes
// by the type of the sums alone, so the bytes are the same for every CPU:
//
//   w[j,k]   =>   packed[batch, j / width, k, j % width]
//
// An f32 weight that holds only 16-bit values, as one that was trained in 16 bits
// does, is stored in 16 bits. No result changes, and half the bytes are read.
//
// A large table that is also a factor, as a decoder's embedding is, is stored once:
// its rows are looked up in the strips.
//
// Expects: final layouts, since the order of a sum's axes is the order of k.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/ir/MappedFiles.h"
#include "compiler/ir/Spool.h"
#include "compiler/transforms/MatrixIndex.h"
#include "compiler/transforms/Passes.h"
#include "kernels/Table.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <bit>
#include <cstring>
#include <map>

using namespace mlir;

namespace pliant {

namespace {

/// A group of loops over a weight, as pairs of an extent and a step in elements.
using Walk = std::vector<std::pair<int64_t, int64_t>>;

struct Packing {
  int64_t weight, offset;
  Walk batch, terms, columns;
  int64_t width;

  auto operator<=>(const Packing &) const = default;
};

} // namespace

/// The offsets that `walk` visits, in order.
static std::vector<int64_t> offsetsOf(const Walk &walk) {
  std::vector<int64_t> offsets{0};
  for (auto [extent, step] : walk) {
    std::vector<int64_t> finer;
    for (int64_t offset : offsets)
      for (int64_t i = 0; i < extent; ++i)
        finer.push_back(offset + i * step);
    offsets = std::move(finer);
  }
  return offsets;
}

template <typename Bits>
static Bits readBits(const Bytes &bytes, int64_t position) {
  Bits bits;
  std::memcpy(&bits, bytes.data.data() + position * sizeof(Bits), sizeof(Bits));
  return bits;
}

template <typename From, typename To = From, typename Convert = std::identity>
static Bytes pack(const Bytes &source, const Packing &packing, uint64_t size,
                  Convert convert = {}) {
  std::vector<int64_t> terms = offsetsOf(packing.terms), columns = offsetsOf(packing.columns);
  return spooled(size, [&](raw_ostream &out) {
    for (int64_t batch : offsetsOf(packing.batch))
      for (size_t first = 0; first < columns.size(); first += packing.width) {
        ArrayRef<int64_t> own = ArrayRef(columns).drop_front(first).take_front(packing.width);
        std::vector<To> strip(terms.size() * packing.width);
        for (auto [row, term] : llvm::enumerate(terms))
          for (size_t j = 0; j < own.size(); ++j)
            strip[row * packing.width + j] =
                convert(readBits<From>(source, packing.offset + batch + term + own[j]));
        out.write(reinterpret_cast<const char *>(strip.data()), strip.size() * sizeof(To));
      }
  });
}

//===----------------------------------------------------------------------===//
// Narrowing without loss
//===----------------------------------------------------------------------===//

static uint16_t toBF16(uint32_t bits) { return bits >> 16; }
static bool fitsBF16(uint32_t bits) { return (bits & 0xffff) == 0; }

/// Scaling by 2^-112 lines the two formats' exponents up, subnormals included.
static uint32_t alignedToF16(uint32_t bits) {
  return std::bit_cast<uint32_t>(std::bit_cast<float>(bits & 0x7fffffff) * 0x1p-112F);
}
static uint16_t toF16(uint32_t bits) { return (bits >> 16 & 0x8000) | alignedToF16(bits) >> 13; }
static bool fitsF16(uint32_t bits) {
  float magnitude = std::bit_cast<float>(bits & 0x7fffffff);
  return magnitude <= 65504.0F &&
         std::bit_cast<float>(alignedToF16(bits) & ~0x1fffU) * 0x1p112F == magnitude;
}

static Type narrowestType(const Weight &weight, Type type) {
  if (!type.isF32() || weight.isDerived())
    return type;
  Bytes bytes = weight.read();
  auto all = [&](auto fits) {
    return llvm::all_of(llvm::seq<int64_t>(static_cast<int64_t>(weight.size() / sizeof(float))),
                        [&](int64_t i) { return fits(readBits<uint32_t>(bytes, i)); });
  };
  if (all(fitsBF16))
    return BFloat16Type::get(type.getContext());
  return all(fitsF16) ? Float16Type::get(type.getContext()) : type;
}

static Weight packedWeight(const Weight &weight, const Packing &packing, Type from,
                           RankedTensorType to) {
  uint64_t size = to.getNumElements() * bytesOf(to.getElementType());
  return {size, [=] {
            Bytes source = weight.read();
            if (from == to.getElementType())
              return from.isF64()   ? pack<uint64_t>(source, packing, size)
                     : from.isF32() ? pack<uint32_t>(source, packing, size)
                                    : pack<uint16_t>(source, packing, size);
            return to.getElementType().isBF16()
                       ? pack<uint32_t, uint16_t>(source, packing, size, toBF16)
                       : pack<uint32_t, uint16_t>(source, packing, size, toF16);
          }};
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

/// Takes the loops over `index` out of `address`. Fails unless they are static and not empty.
static bool extractWalk(Size &address, const IndexGroup &loops, SizeAnalysis &sizes, Walk &walk) {
  for (auto [i, extent] : llvm::zip_equal(sizes.of(loops.indices), loops.extents)) {
    std::optional<Size> step = address.coefficientOf(*i.atom());
    if (!step || !step->constant() || !(extent.constant() > 0))
      return false;
    walk.emplace_back(*extent.constant(), *step->constant());
    address = address - *step * i;
  }
  return true;
}

/// Makes `load` read entry (term, column) of one matrix of `packed`.
static void redirect(ir::LoadOp load, ir::WeightOp packed, const Size &batch, const Size &term,
                     const Size &column) {
  int64_t width = packed.getType().getShape().back();
  OpBuilder builder(load);
  SizeWriter writer{builder, load.getLoc(), nullptr, nullptr};
  Sizes index{batch, floorDiv(column, width), term, mod(column, width)};
  load.getIndexMutable().assign(
      llvm::map_to_vector(index, [&](const Size &i) { return writer.write(i); }));
  load.getTensorMutable().assign(packed);
}

/// The axis of `weight` that the packed columns run along, if all that still reads it may as well
/// look those up. Each element then takes a cache line, which only a great saving is worth.
static std::optional<unsigned> sharedTableAxis(ir::WeightOp weight, const Packing &packing) {
  constexpr int64_t kFewestElements = 1 << 22;
  ArrayRef<int64_t> shape = weight.getType().getShape();
  if (shape.size() != 2 || shape[0] * shape[1] < kFewestElements || packing.offset != 0 ||
      !packing.batch.empty())
    return std::nullopt;
  const std::array walks{Walk{{shape[0], shape[1]}}, Walk{{shape[1], 1}}};
  const unsigned axis = packing.columns == walks[1];
  auto isLookUp = [&](Operation *user) {
    auto load = dyn_cast<ir::LoadOp>(user);
    return load && isa<ir::GenerateOp>(load->getParentOp()) &&
           load.getIndex()[axis].getDefiningOp();
  };
  const bool isShared = packing.columns == walks[axis] && packing.terms == walks[1 - axis] &&
                        llvm::all_of(weight->getUsers(), isLookUp);
  return isShared ? std::optional(axis) : std::nullopt;
}

static void packFactor(const Contraction &contraction, Program &program,
                       std::map<Packing, std::pair<int64_t, Type>> &done) {
  auto load = contraction.b.getDefiningOp<ir::LoadOp>();
  auto weight = load ? load.getTensor().getDefiningOp<ir::WeightOp>() : nullptr;
  if (!weight || load.getGuard())
    return;
  SizeAnalysis sizes;
  ir::ContractOp sum = contraction.sum;
  Size address = sizes.addressOf(weight, load.getIndex());
  Packing packing{.weight = weight.getIdAttr().getInt(),
                  .width = kernels::stripWidth(bytesOf(sum.getType()))};
  std::optional<MatrixIndex> b = indexOfB(contraction, sizes);
  if (!b)
    return;
  // An axis that was expanded may be in the index, and still not in the address. Were the strips
  // repeated along it, it would look like one of B's columns from now on.
  for (size_t axis = b->batch.indices.size(); axis-- > 0;)
    if (address.coefficientOf(*sizes.of(b->batch.indices[axis]).atom()) == Size(0)) {
      b->batch.indices.erase(&b->batch.indices[axis]);
      b->batch.extents.erase(&b->batch.extents[axis]);
    }
  if (!extractWalk(address, b->batch, sizes, packing.batch) ||
      !extractWalk(address, b->columns, sizes, packing.columns) ||
      !extractWalk(address, b->terms, sizes, packing.terms) || !address.constant())
    return;
  packing.offset = *address.constant();

  auto count = [&](const IndexGroup &loops) { return *loops.count().constant(); };
  SmallVector<int64_t> shape{count(b->batch),
                             llvm::divideCeilSigned(count(b->columns), packing.width),
                             count(b->terms), packing.width};
  auto [entry, isNew] = done.try_emplace(packing);
  auto &[id, element] = entry->second;
  if (isNew) {
    const Weight &plain = program.weights[packing.weight];
    element = narrowestType(plain, elementTypeOf(weight));
    releasePagesAfter(plain);
    id = program.weights.add(
        packedWeight(plain, packing, elementTypeOf(weight), RankedTensorType::get(shape, element)));
  }

  OpBuilder builder(weight);
  auto packed =
      ir::WeightOp::create(builder, weight.getLoc(), RankedTensorType::get(shape, element), id);
  auto position = [&](const IndexGroup &loops) {
    return flatten(sizes.of(loops.indices), loops.extents);
  };
  redirect(load, packed, position(b->batch), position(b->terms), position(b->columns));
  markAs(load, Plane::Words);

  const std::optional<unsigned> axis = sharedTableAxis(weight, packing);
  if (!axis)
    return;
  for (Operation *user : llvm::to_vector(weight->getUsers())) {
    auto lookUp = cast<ir::LoadOp>(user);
    redirect(lookUp, packed, 0, sizes.of(lookUp.getIndex()[1 - *axis]),
             sizes.of(lookUp.getIndex()[*axis]));
  }
}

/// Tells the scheduler what it needs to judge whether strips stay in the caches. A load comes
/// round again with the innermost loop, or else with the next call.
static void noteCycles(Program &program) {
  llvm::MapVector<Operation *, SmallVector<ir::LoadOp>> loadsIn;
  program.module->walk([&](ir::LoadOp load) {
    if (!load->hasAttr(kPackedAttribute) || !load.getTensor().getDefiningOp<ir::WeightOp>())
      return;
    for (Operation *op = load; op; op = op->getParentOp())
      if (isa<scf::WhileOp, func::FuncOp>(op))
        loadsIn[op].push_back(load);
  });
  for (auto &[cycle, loads] : loadsIn) {
    DenseSet<int64_t> seen;
    int64_t bytes = 0;
    for (ir::LoadOp load : loads)
      if (int64_t id = load.getTensor().getDefiningOp<ir::WeightOp>().getIdAttr().getInt();
          seen.insert(id).second)
        bytes += static_cast<int64_t>(program.weights[id].size());
    for (ir::LoadOp load : loads)
      if (auto outer = load->getAttrOfType<IntegerAttr>(kCycleAttribute);
          !outer || bytes < outer.getInt())
        load->setAttr(kCycleAttribute, OpBuilder(load).getI64IntegerAttr(bytes));
  }
}

void packWeights(Program &program, const Target &target) {
  if (target.gpu)
    return;
  std::map<Packing, std::pair<int64_t, Type>> done;
  for (ir::GenerateOp formula : formulasOf(*program.module))
    if (std::optional<Contraction> contraction = contractionOf(formula))
      packFactor(*contraction, program, done);
  noteCycles(program);
}

} // namespace pliant
