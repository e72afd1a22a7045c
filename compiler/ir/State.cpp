//===- State.cpp - How the IR says what a session keeps -------------------===//

#include "compiler/ir/State.h"

#include "llvm/ADT/SmallVectorExtras.h"

#define GET_OP_CLASSES
#include "compiler/ir/Stores.cpp.inc"

using namespace mlir;

namespace pliant {

static constexpr StringLiteral kInputsAttr = "pliant.inputs", kOutputsAttr = "pliant.outputs";
static constexpr StringLiteral kRequestsAttr = "pliant.requested_ties";

bool isStateArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function =
      argument ? dyn_cast_if_present<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return function && function.getArgAttr(argument.getArgNumber(), kStateAttr);
}

static std::optional<unsigned> numberIn(Attribute attribute) {
  auto number = dyn_cast_if_present<IntegerAttr>(attribute);
  return number ? std::optional<unsigned>(number.getInt()) : std::nullopt;
}

std::optional<unsigned> storeMeasuredByArgument(func::FuncOp function, unsigned number) {
  return numberIn(function.getArgAttr(number, kLengthOfAttr));
}

std::optional<unsigned> storeMeasuredByResult(func::FuncOp function, unsigned number) {
  return numberIn(function.getResultAttr(number, kLengthOfAttr));
}

static Attribute attributeOf(const abi::Tie &tie, mlir::Builder &builder) {
  return builder.getDictionaryAttr({{"state", builder.getStringAttr(tie.state)},
                                    {"axis", builder.getI64IntegerAttr(tie.axis)},
                                    {"donated", builder.getBoolAttr(tie.isDonated)},
                                    {"initial", builder.getI64IntegerAttr(tie.initial)},
                                    {"sizes", builder.getDenseI64ArrayAttr(tie.firstSizes)},
                                    {"groups", builder.getDenseI64ArrayAttr(tie.sizeGroups)}});
}

static abi::Tie tieOf(DictionaryAttr fields) {
  return {.state = fields.getAs<StringAttr>("state").str(),
          .axis = fields.getAs<IntegerAttr>("axis").getInt(),
          .isDonated = fields.getAs<BoolAttr>("donated").getValue(),
          .initial = fields.getAs<IntegerAttr>("initial").getInt(),
          .firstSizes = fields.getAs<DenseI64ArrayAttr>("sizes").asArrayRef(),
          .sizeGroups = fields.getAs<DenseI64ArrayAttr>("groups").asArrayRef()};
}

abi::Ties tiesOf(func::FuncOp function) {
  auto read = [&](StringRef name) {
    std::vector<abi::Tie> ties;
    if (auto all = function->getAttrOfType<ArrayAttr>(name))
      llvm::append_range(ties, llvm::map_range(all.getAsRange<DictionaryAttr>(), tieOf));
    return ties;
  };
  return {read(kInputsAttr), read(kOutputsAttr)};
}

void setTies(func::FuncOp function, const abi::Ties &ties) {
  mlir::Builder builder(function);
  auto write = [&](StringRef name, ArrayRef<abi::Tie> all) {
    function->setAttr(name, builder.getArrayAttr(llvm::map_to_vector(all, [&](const abi::Tie &tie) {
      return attributeOf(tie, builder);
    })));
  };
  write(kInputsAttr, ties.inputs);
  write(kOutputsAttr, ties.outputs);
}

bool hasState(Operation *op) {
  auto function = isa<func::FuncOp>(op) ? op : op->getParentOfType<func::FuncOp>();
  return function && function->hasAttr(kInputsAttr);
}

void requestTies(ModuleOp module, ArrayRef<TieRequest> requests) {
  mlir::Builder builder(module);
  SmallVector<Attribute> all;
  for (const auto &[input, output, axis] : requests)
    all.push_back(builder.getArrayAttr({builder.getStringAttr(input), builder.getStringAttr(output),
                                        builder.getI64IntegerAttr(axis)}));
  module->removeAttr(kRequestsAttr);
  if (!all.empty())
    module->setAttr(kRequestsAttr, builder.getArrayAttr(all));
}

std::vector<TieRequest> requestedTies(ModuleOp module) {
  std::vector<TieRequest> requests;
  if (auto all = module->getAttrOfType<ArrayAttr>(kRequestsAttr))
    for (ArrayAttr fields : all.getAsRange<ArrayAttr>())
      requests.push_back({cast<StringAttr>(fields[0]).str(), cast<StringAttr>(fields[1]).str(),
                          cast<IntegerAttr>(fields[2]).getInt()});
  return requests;
}

} // namespace pliant
