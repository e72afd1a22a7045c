//===- FoldConstants.cpp - Compute formulas of weights ahead of time ------===//
// A formula that reads only weights, such as a packed or concatenated one,
// becomes a weight itself. There is no interpreter: all such formulas make one
// small program, which is compiled for this machine and loaded. Each runs when
// its weight is written, so only one result is in memory at a time. Only a small
// result of much work, as the scales of a quantized weight are, is kept.
//
// Expects: views inlined, so that a mere transpose is left to the packing, and
//          decodings, so that no quantized weight is widened.
// Leaves:  formulas that can fail, and those much larger than what they read.
//===----------------------------------------------------------------------===//

#include "compiler/driver/Pipeline.h"
#include "compiler/driver/ScratchDirectory.h"
#include "compiler/ir/Contraction.h"
#include "compiler/sizes/Size.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "pliant/runtime.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

/// A result may be this many times as large as its weights, as Winograd's filters are, and this
/// many bytes more. It may pass the last limit only with as many bytes of weights behind it.
static constexpr int64_t kMostGrowth = 4, kFreeBytes = 4 << 20, kMostBytes = 256 << 20;

/// The ops whose results are the same in every call, each with the bytes of weights behind it.
static llvm::MapVector<Operation *, int64_t> findConstants(Program &program) {
  llvm::MapVector<Operation *, int64_t> constants;
  program.module->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto weight = dyn_cast<ir::WeightOp>(op))
      constants[op] = bytesIn(weight);
    if (!isFoldable(op))
      return isa<ir::UpdateOp, ir::ReduceOp>(op) ? WalkResult::skip() : WalkResult::advance();
    int64_t read = 0;
    for (Value input : inputsOf(op)) {
      if (!constants.contains(input.getDefiningOp()))
        return WalkResult::skip();
      read = std::min(read + constants[input.getDefiningOp()], kLargestSize);
    }
    auto fits = [&](Value result) {
      auto type = dyn_cast<ShapedType>(result.getType());
      const int64_t most = std::min(kMostGrowth * read, std::max(read, kMostBytes)) + kFreeBytes;
      return !type || (type.hasStaticShape() && bytesIn(result) <= most);
    };
    if (!holds<ir::CheckOp>(op) && llvm::all_of(op->getResults(), fits))
      constants[op] = read;
    return WalkResult::skip();
  });
  return constants;
}

/// Whether `result` takes a fold to compute, and is next to nothing beside the bytes behind it.
static bool isWorthKeeping(Value result, int64_t read) {
  constexpr int64_t kLeastShrinking = 16;
  return holdsFold(result.getDefiningOp()) && bytesIn(result) * kLeastShrinking <= read;
}

/// A weight that is derived at most once.
static Weight kept(const Weight &weight) {
  return {weight.size(), [weight, known = std::make_shared<std::optional<Bytes>>()] {
            if (!*known) {
              const Bytes bytes = weight.read();
              *known = Bytes::owning({bytes.data.begin(), bytes.data.end()});
            }
            return **known;
          }};
}

static ValueSignature signatureOf(Value tensor) {
  ValueSignature signature;
  signature.dtype = dtypeOf(elementTypeOf(tensor));
  for (int64_t size : cast<ShapedType>(tensor.getType()).getShape())
    signature.shape.push_back({size, ""});
  return signature;
}

namespace {

/// The program that computes the constants, with a function for each.
class Evaluator {
public:
  /// Returns the weights that the function takes: those of `source`, by their numbers there.
  /// `given` has the numbers of the constants that it need not compute.
  std::vector<Weight> add(Value constant, const DenseMap<Value, int64_t> &given,
                          const Program &source, Program &program) {
    auto builder = OpBuilder::atBlockEnd(program.module->getBody());
    std::string name = "function_" + std::to_string(signatures.size());
    auto function =
        func::FuncOp::create(builder, constant.getLoc(), name, builder.getFunctionType({}, {}));
    builder.setInsertionPointToEnd(function.addEntryBlock());

    FunctionSignature signature{name, {}, {signatureOf(constant)}};
    std::vector<Weight> weights;
    IRMapping mapping;
    auto copy = [&](auto &self, Value value) -> void {
      if (mapping.contains(value))
        return;
      if (auto weight = value.getDefiningOp<ir::WeightOp>(); weight || given.contains(value)) {
        weights.push_back(source.weights[weight ? weight.getIdAttr().getInt() : given.at(value)]);
        signature.inputs.push_back(signatureOf(value));
        return mapping.map(value, function.front().addArgument(value.getType(), value.getLoc()));
      }
      for (Value input : inputsOf(value.getDefiningOp()))
        self(self, input);
      builder.clone(*value.getDefiningOp(), mapping);
    };
    copy(copy, constant);
    func::ReturnOp::create(builder, constant.getLoc(), mapping.lookup(constant));
    function.setType(
        builder.getFunctionType(function.front().getArgumentTypes(), constant.getType()));
    signatures.push_back(signature);
    return weights;
  }

  void load(Program &program) {
    ScratchDirectory scratch;
    program.signatures = signatures;
    lower(program, Target::named("host"), {}, scratch.path("constants"));
    pliant_module *loaded = nullptr;
    require(pliant_module_load(scratch.path("constants").c_str(), nullptr, &loaded));
    module.reset(loaded);
  }

  Bytes run(size_t function, ArrayRef<Weight> weights, size_t size) const {
    std::vector<Bytes> contents;
    std::vector<std::shared_ptr<pliant_value>> owners;
    std::vector<pliant_value *> inputs;
    for (auto [weight, port] : llvm::zip_equal(weights, signatures[function].inputs)) {
      auto sizes = llvm::map_to_vector(port.shape, std::mem_fn(&Dimension::size));
      require(pliant_tensor_wrap(static_cast<pliant_dtype>(port.dtype), sizes.size(), sizes.data(),
                                 nullptr, contents.emplace_back(weight.read()).data.data(),
                                 {PLIANT_DEVICE_CPU, 0}, &inputs.emplace_back()));
      owners.emplace_back(inputs.back(), pliant_value_release);
    }
    pliant_value *result = nullptr;
    require(pliant_call(pliant_module_function(module.get(), function), nullptr, inputs.data(),
                        inputs.size(), &result, 1));
    pliant_module_trim(module.get());
    return {{static_cast<const char *>(pliant_tensor_data(result)), size},
            std::shared_ptr<pliant_value>(result, pliant_value_release)};
  }

private:
  static void require(pliant_status status) {
    const std::shared_ptr<pliant_error> owner(status, pliant_status_free);
    if (status)
      invalid("cannot compute the model's constants: {0}", pliant_status_message(status));
  }

  std::vector<FunctionSignature> signatures;
  std::unique_ptr<pliant_module, decltype(&pliant_module_free)> module{nullptr, pliant_module_free};
};

} // namespace

void foldConstants(Program &program) {
  llvm::MapVector<Operation *, int64_t> constants = findConstants(program);
  auto evaluator = std::make_shared<Evaluator>();
  Program formulas(*program.module->getContext());
  SmallVector<std::pair<Value, int64_t>> folded;
  DenseMap<Value, int64_t> keptResults;
  for (auto [op, read] : constants)
    for (Value result : op->getResults()) {
      auto isConstant = [&](Operation *user) {
        return constants.contains(user) ||
               constants.contains(user->getParentOfType<ir::GenerateOp>());
      };
      // What needs no weights is left to fusion, unless tiles have to find it in memory.
      const bool isWorthStoring = read > 0 || llvm::any_of(result.getUsers(), readsPlane);
      if (!isWorthStoring || isa<ir::WeightOp>(op) || result.use_empty())
        continue;
      const bool isKept = isWorthKeeping(result, read);
      if (!isKept && llvm::all_of(result.getUsers(), isConstant))
        continue;
      size_t size = bytesIn(result);
      auto derive = [evaluator, size, function = folded.size(),
                     weights = evaluator->add(result, keptResults, program, formulas)] {
        return evaluator->run(function, weights, size);
      };
      const Weight weight(size, derive);
      folded.emplace_back(result, program.weights.add(isKept ? kept(weight) : weight));
      if (isKept)
        keptResults.insert(folded.back());
    }
  if (folded.empty())
    return;

  evaluator->load(formulas);
  for (auto [result, id] : folded) {
    OpBuilder builder(result.getDefiningOp());
    result.replaceAllUsesWith(ir::WeightOp::create(builder, result.getLoc(), result.getType(), id));
  }
}

} // namespace pliant
