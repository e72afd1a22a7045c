//===- Describe.cpp - What a module checks and launches, for people -------===//
// A size goes by its label in the signature. Each input dimension is a symbol of
// its own, so a later one with the same label is spelled as in `mask[1]`. Counts
// that depend on the data are n0, n1 and so on.
//===----------------------------------------------------------------------===//

#include "compiler/driver/Describe.h"
#include "compiler/ir/Ops.h"
#include "compiler/ir/SizeAnalysis.h"
#include "compiler/ir/State.h"
#include "compiler/support/Text.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSet.h"

#include <set>

using namespace mlir;
namespace json = llvm::json;

namespace pliant {
namespace {

class Describer {
public:
  Describer(func::FuncOp function, const FunctionSignature &signature)
      : function(function), ties(tiesOf(function)) {
    for (auto [number, input] : llvm::enumerate(signature.inputs))
      inputOfArgument.append(1 + input.isOptional + input.isSequence, number);
    function.walk([&](ir::BindOp symbol) { name(symbol, signature); });
    function.walk([&](ir::CheckOp check) { addCondition(check); });
    function.walk([&](ir::LaunchOp launch) { kernelOf.try_emplace(launch, kernelOf.size()); });
    function.walk([&](ir::LaunchOp launch) { addKernel(launch); });
    for (ValueRange results = function.front().back().getOperands();
         auto &output : signature.outputs) {
      size_t parts = 1 + output.isOptional + output.isSequence;
      outputs.push_back(sourcesOf(results.take_front(parts)));
      results = results.drop_front(parts);
    }
  }

  json::Array conditions, kernels, outputs;

private:
  void name(ir::BindOp symbol, const FunctionSignature &signature) {
    Range range{symbol.getLowestAttr().getInt(), symbol.getHighestAttr().getInt()};
    const std::optional<std::pair<size_t, int64_t>> dimension = dimensionOf(symbol.getValue());
    if (!dimension)
      return void(sizes.declare(symbol, range, "n" + std::to_string(counts++)));
    const ValueSignature &input = signature.inputs[dimension->first];
    int64_t axis = dimension->second;
    std::string label = input.isSequence ? "" : input.shape[axis].label;
    if (label.empty() || !labels.insert(label).second)
      label = llvm::formatv("{0}[{1}]", input.name, axis);
    sizes.remember(symbol.getValue(), sizes.declare(symbol, range, label));
  }

  /// The input and the axis of which `size` is the size. A store's capacity is none.
  std::optional<std::pair<size_t, int64_t>> dimensionOf(Value size) {
    if (auto length = dyn_cast<BlockArgument>(size);
        length && length.getOwner() == &function.front()) {
      const size_t input =
          inputOfArgument[storeMeasuredByArgument(function, length.getArgNumber()).value()];
      return std::pair(input, ties.inputs[input].axis);
    }
    auto converted = size.getDefiningOp<arith::IndexCastOp>();
    auto dim = converted ? converted.getIn().getDefiningOp<tensor::DimOp>() : nullptr;
    if (!dim)
      return std::nullopt;
    const size_t input = inputOfArgument[cast<BlockArgument>(dim.getSource()).getArgNumber()];
    const int64_t axis = *dim.getConstantIndex();
    if (!ties.empty() && ties.inputs[input].axis == axis)
      return std::nullopt;
    return std::pair(input, axis);
  }

  /// Nothing if it depends on more than sizes.
  std::optional<std::string> spell(Value condition, int depth = 0) {
    constexpr int kDeepest = 8;
    static constexpr const char *kRelations[] = {"==", "!=", "<",   "<=", ">",
                                                 ">=", "u<", "u<=", "u>", "u>="};
    Operation *op = condition.getDefiningOp();
    if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op)) {
      if (!compare.getLhs().getType().isInteger(64))
        return std::nullopt;
      return llvm::formatv("{0} {1} {2}", sizes.of(compare.getLhs()).str(),
                           kRelations[static_cast<int>(compare.getPredicate())],
                           sizes.of(compare.getRhs()).str());
    }
    if (!isa_and_present<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) || depth == kDeepest)
      return std::nullopt;
    auto side = [&](Value operand) {
      std::optional<std::string> text = spell(operand, depth + 1);
      Operation *inner = operand.getDefiningOp();
      bool isPlain = !text || isa<arith::CmpIOp>(inner) || inner->getName() == op->getName();
      return isPlain ? text : "(" + *text + ")";
    };
    std::optional<std::string> left = side(op->getOperand(0)), right = side(op->getOperand(1));
    if (left && isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
      return "not (" + *left + ")";
    if (!left || !right)
      return std::nullopt;
    return *left +
           (isa<arith::AndIOp>(op)  ? " and "
            : isa<arith::OrIOp>(op) ? " or "
                                    : " xor ") +
           *right;
  }

  void addCondition(ir::CheckOp check) {
    if (std::optional<std::string> text = spell(check.getCondition()))
      conditions.push_back(json::Object{{"origin", asUtf8(originOf(check.getLoc()))},
                                        {"condition", asUtf8(*text)},
                                        {"always", isa<func::FuncOp>(check->getParentOp())}});
  }

  void addKernel(ir::LaunchOp launch) {
    json::Array origins, results;
    SetVector<StringAttr> names;
    launch.getLoc()->walk([&](Location location) {
      if (auto named = dyn_cast<NameLoc>(location); named && names.insert(named.getName()))
        origins.push_back(asUtf8(named.getName()));
      return WalkResult::advance();
    });
    for (Value result : launch.getResults()) {
      std::string type;
      llvm::raw_string_ostream(type) << elementTypeOf(result);
      results.push_back(asUtf8(type + str(sizes.shapeOf(result))));
    }
    kernels.push_back(json::Object{{"code", launch.getKernel()},
                                   {"origins", std::move(origins)},
                                   {"results", std::move(results)},
                                   {"reads", sourcesOf(launch.getInputs())}});
  }

  /// The inputs and kernels that made `values`, through any branches and loops.
  json::Object sourcesOf(ValueRange values) {
    SetVector<Value> seen(llvm::from_range, values);
    std::set<size_t> fromInputs, fromKernels;
    for (size_t i = 0; i < seen.size(); ++i) {
      Operation *op = seen[i].getDefiningOp();
      if (!op)
        op = cast<BlockArgument>(seen[i]).getOwner()->getParentOp();
      if (!isa<TensorType>(seen[i].getType()))
        continue;
      if (isa<func::FuncOp>(op)) {
        fromInputs.insert(inputOfArgument[cast<BlockArgument>(seen[i]).getArgNumber()]);
      } else if (isa<ir::LaunchOp>(op)) {
        fromKernels.insert(kernelOf.at(op));
      } else {
        seen.insert_range(op->getOperands());
        for (Region &region : op->getRegions())
          for (Block &block : region)
            seen.insert_range(block.back().getOperands());
      }
    }
    return json::Object{{"inputs", json::Array(fromInputs)}, {"kernels", json::Array(fromKernels)}};
  }

  func::FuncOp function;
  abi::Ties ties;
  SizeAnalysis sizes;
  SmallVector<size_t> inputOfArgument;
  DenseMap<Operation *, size_t> kernelOf;
  llvm::StringSet<> labels;
  int counts = 0;
};

} // namespace

std::string describe(const Program &program, const OnnxInterfaces &interfaces) {
  json::Array functions;
  llvm::StringSet<> names;
  for (auto function : program.module.get().getOps<func::FuncOp>()) {
    if (function.isPrivate())
      continue;
    const FunctionSignature &signature = program.signatures[functions.size()];
    // The rest are the overriding versions of these.
    if (!names.insert(signature.name).second)
      break;
    Describer describer(function, signature);
    json::Object description{{"conditions", std::move(describer.conditions)},
                             {"kernels", std::move(describer.kernels)},
                             {"output_sources", std::move(describer.outputs)}};
    if (const auto found = interfaces.find(signature.name); found != interfaces.end())
      description["onnx"] = json::Object(found->second);
    functions.push_back(std::move(description));
  }
  return llvm::formatv("{0}", json::Value(std::move(functions)));
}

} // namespace pliant
