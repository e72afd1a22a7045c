//===- Tiles.cpp - Hand a contraction to the tile kernels -----------------===//
// A factor that is one evenly strided load is read where it is. Any other
// formula, such as a convolution's window, becomes a function that computes a
// block on request, and so does all that follows the sum.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/cpu/Kernel.h"
#include "kernels/Contraction.h"

using namespace mlir;

namespace pliant::cpu {
namespace {

/// A window over a few channels is many short runs, which a loop would spend its time getting to.
constexpr int64_t kShortRun = 8, kMostShortRuns = 32;

class Description : ProductLoops {
public:
  Description(TaskEmitter &emitter, const Contraction &contraction)
      : ProductLoops(contraction, emitter.sizes), emitter(emitter), code(emitter.code) {
    for (const Loops *loops : {&batch, &rows, &columns, &terms})
      fields.push_back(emitter.countOf(*loops));
    addFactor(contraction.a, rows, terms, /*packed=*/false);
    addFactor(contraction.b, terms, columns, contraction.isPacked());
    addDestination();
    fields.push_back(finish());
    fields.push_back(code.i64(std::ssize(stage.getBody()->getOperations())));
    fields.push_back(code.i64(
        contraction.isPacked()
            ? contraction.b.getDefiningOp()->getAttrOfType<IntegerAttr>(kCycleAttribute).getInt()
            : 0));
    fields.push_back(emitter.environment());
    fields.push_back(emitter.services.call);
  }

  /// Those of a `kernels::Contraction`.
  Registers fields;

private:
  /// What a callback has for one row of its block: the columns, and where column 0 would be.
  using RowFunction = function_ref<void(TaskEmitter &, Register begin, Register end,
                                        function_ref<Register(Register)> address)>;

  Register blockFunction(StringRef role, const Loops &down, RowFunction row) {
    return emitter.closure(
        role, code.getVoidTy(), code.getPtrTy(),
        [&](TaskEmitter &inner, ArrayRef<Register> arguments) {
          using kernels::Block;
          Code &code = inner.code;
          auto field = [&](size_t offset) {
            return inner.services.field(arguments[0], offset, code.getInt64Ty());
          };
          Register data =
              inner.services.field(arguments[0], offsetof(Block, data), code.getPtrTy());
          Register top = field(offsetof(Block, row)), left = field(offsetof(Block, column));
          Register bottom = code.add(top, field(offsetof(Block, rows)));
          Register right = code.add(left, field(offsetof(Block, columns)));
          Register stride = field(offsetof(Block, stride));
          inner.bindPosition(batch, field(offsetof(Block, batch)));
          code.forEachPoint(inner.extentsOf(down), top, bottom,
                            [&](Register i, const Registers &index) {
                              inner.bindIndex(down, index);
                              Register origin = code.sub(code.mul(code.sub(i, top), stride), left);
                              row(inner, left, right, [&](Register j) {
                                return code.CreateGEP(sumType(), data, code.add(origin, j));
                              });
                            });
          return nullptr;
        });
  }

  Register finish() {
    return blockFunction(
        "finish", rows, [&](TaskEmitter &inner, Register begin, Register end, auto address) {
          inner.runStage(stage, columns, {begin, end}, sum.getResult(0), [&](Register j) {
            inner.bind(sum.getResult(0), inner.loadRun(sumType(), address(j)));
          });
        });
  }

  Register computeFunction(Value factor, const Loops &down, const Loops &across) {
    Nest nest(across, opsFor(factor), sizes);
    return blockFunction(
        "compute", down, [&](TaskEmitter &inner, Register begin, Register end, auto address) {
          auto sweep = [&](Register from, Register to) {
            inner.sweep(nest, {from, to}, nullptr,
                        [&](Register j) { inner.storeWholeRun(inner.get(factor), address(j)); });
            return Registers();
          };
          auto *all = dyn_cast<llvm::ConstantInt>(inner.countOf(across)),
               *run = dyn_cast<llvm::ConstantInt>(inner.countOf(nest.inner));
          if (!all || !run || run->isZero() || run->getSExtValue() > kShortRun ||
              all->getSExtValue() > kMostShortRuns * run->getSExtValue())
            return void(sweep(begin, end));
          auto writtenOut = [&] {
            for (int64_t first = 0; first < all->getSExtValue(); first += run->getSExtValue())
              sweep(code.i64(first), code.i64(first + run->getSExtValue()));
            return Registers();
          };
          inner.code.ifElse(inner.code.CreateICmpEQ(inner.code.sub(end, begin), all), writtenOut,
                            [&] { return sweep(begin, end); });
        });
  }

  Register locateFunction(Value tensor, ValueRange index) {
    return emitter.closure("locate", code.getPtrTy(), code.getInt64Ty(),
                           [&](TaskEmitter &inner, ArrayRef<Register> arguments) {
                             inner.bindPosition(batch, arguments[0]);
                             inner.emitAll(opsFor(index));
                             return inner.addressOf(tensor,
                                                    inner.evaluate(sizes.addressOf(tensor, index)));
                           });
  }

  void addDestination() {
    Stores stores(stage, sizes);
    std::optional<Size> rowStride;
    if (!stores.tensors.empty() && elementTypeOf(stores.tensors.front()) == sum.getType(0) &&
        strideOf(stores.address.front(), columns, sizes) == Size(1))
      rowStride = strideOf(stores.address.front(), rows, sizes);
    if (!rowStride)
      return fields.append(
          {llvm::ConstantPointerNull::get(code.getPtrTy()), code.i64(0), code.i64(0)});
    bool isFinal =
        stores.elements == SmallVector<Value>{sum.getResult(0)} && !holds<ir::CheckOp>(stage);
    fields.append({locateFunction(stores.tensors.front(), stage.getBody()->getArguments()),
                   emitter.evaluate(*rowStride), code.i64(isFinal)});
  }

  void addFactor(Value factor, const Loops &down, const Loops &across, bool packed) {
    using kernels::Element, kernels::Layout;
    auto number = [&](auto value) { return code.i64(static_cast<int64_t>(value)); };
    Register none = llvm::ConstantPointerNull::get(code.getPtrTy());
    ir::LoadOp load = loadOf(factor);
    std::optional<Size> rowStride, columnStride;
    if (load) {
      rowStride = packed ? Size() : strideAlong(load, down);
      columnStride = packed ? Size() : strideAlong(load, across);
    }
    if (!rowStride || !columnStride)
      return fields.append({number(Layout::Computed), number(0), none, number(0), number(0),
                            computeFunction(factor, down, across)});
    Type type = elementTypeOf(load.getTensor());
    Element element = type.isF16()    ? Element::F16
                      : type.isBF16() ? Element::BF16
                      : type.isF32()  ? Element::F32
                                      : Element::F64;
    fields.append({number(packed ? Layout::Packed : Layout::Strided), number(element),
                   locateFunction(load.getTensor(), load.getIndex()), emitter.evaluate(*rowStride),
                   emitter.evaluate(*columnStride), none});
  }

  llvm::Type *sumType() { return registerType(sum.getType(0), code.getContext()); }

  TaskEmitter &emitter;
  Code &code;
};

} // namespace

Register describeContraction(TaskEmitter &emitter, const Contraction &contraction) {
  return emitter.code.record(Description(emitter, contraction).fields);
}

} // namespace pliant::cpu
