//===- Checks.cpp - What must hold, and what follows from it --------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/ir/Messages.h"
#include "compiler/sizes/Equations.h"
#include "compiler/sizes/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant {

std::string verbatim(llvm::StringRef text) {
  std::string escaped;
  for (char c : text)
    escaped.append(c == '{' ? 2 : 1, c == '\0' ? '?' : c);
  return escaped;
}

/// Traces each of `values` to the inputs' dimensions.
static std::string noteOn(llvm::ArrayRef<Size> values) {
  Builder &builder = Builder::current();
  llvm::SmallVector<std::string> notes;
  for (auto [i, value] : llvm::enumerate(values)) {
    llvm::SmallVector<std::string> sources;
    value.anyAtom([&](const Atom &atom) {
      std::string description = verbatim(builder.descriptions.lookup(&atom));
      if (!description.empty() && !llvm::is_contained(sources, description))
        sources.push_back(description);
      return false;
    });
    bool direct = builder.descriptions.contains(value.atom());
    if (!sources.empty())
      notes.push_back("{" + std::to_string(i) + (direct ? "} is " : "} comes from ") +
                      llvm::join(sources, " and "));
  }
  return notes.empty() ? "" : "\n  note: " + llvm::join(notes, "; ");
}

void check(Scalar condition, const std::string &message, llvm::ArrayRef<Size> values) {
  Builder &builder = Builder::current();
  std::optional<int64_t> known = requireDType(condition, DType::Bool).knownInteger();
  if (known == 1)
    return;
  // A kernel may have no elements, and then nothing in it fails.
  if (known == 0 && !builder.inKernel())
    invalid("{0}", fillInMessage(message, llvm::map_to_vector(builder.resolve(values),
                                                              std::mem_fn(&Size::str))));
  if (!builder.markChecked(condition.value()))
    return;
  std::string origin = verbatim(originOf(builder.location));
  builder.create<ir::CheckOp>(condition.value(),
                              (origin.empty() ? "" : origin + ": ") + message + noteOn(values),
                              builder.valuesOf(values));
}

Size requireEqual(const Size &a, const Size &b, const std::string &message) {
  Builder &builder = Builder::current();
  Size x = builder.resolve(a), y = builder.resolve(b);
  if (x == y)
    return x;
  check(equal(x, y), message, {a, b});
  if (builder.inKernel())
    return x;

  const std::optional<Solution> solution = solve(x, y);
  if (!solution)
    return y.constant() ? y : x;
  builder.learn(*solution->atom, solution->value);
  return builder.resolve(x);
}

/// What `value` would be if its last `depth` steps of arithmetic did not overflow.
static Size ignoringOverflow(mlir::Value value, int depth) {
  namespace arith = mlir::arith;
  Size size = Builder::current().sizeOf(value);
  mlir::Operation *op = value.getDefiningOp();
  if (!size.mayWrap() || depth == 0 ||
      !mlir::isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return size;
  const Size a = ignoringOverflow(op->getOperand(0), depth - 1);
  const Size b = ignoringOverflow(op->getOperand(1), depth - 1);
  const Size result = mlir::isa<arith::AddIOp>(op)   ? a + b
                      : mlir::isa<arith::SubIOp>(op) ? a - b
                                                     : a * b;
  return result.mayWrap() || isUnwieldy(result) ? size : result;
}

Size requireNoOverflow(const Size &size) {
  constexpr int kMostSteps = 6;
  Builder &builder = Builder::current();
  if (!size.mayWrap() || builder.inKernel())
    return size;
  Size polynomial = ignoringOverflow(builder.valueOf(size), kMostSteps);
  if (polynomial.mayWrap())
    return size;
  Scalar magnitude = 0.0;
  for (const Size::Term &term : polynomial.terms()) {
    Scalar value = static_cast<double>(term.coefficient);
    for (const Atom *factor : term.factors)
      value = value * cast(Size(*factor), DType::F64);
    magnitude = magnitude + abs(value);
  }
  check(magnitude < static_cast<double>(kHuge),
        "the size " + verbatim(polynomial.str()) + " is too large");
  return polynomial;
}

Size requireSize(const Size &size, const std::string &message) {
  Builder &builder = Builder::current();
  Size resolved = requireNoOverflow(builder.resolve(size));
  if (resolved.constant() || !resolved.mayWrap()) {
    check(Scalar(resolved) >= 0, message, {resolved});
    return resolved;
  }
  Scalar value = resolved;
  check(value >= 0, message, {resolved});
  check(value <= kLargestSize, "size {0} is too large", {resolved});
  // In a kernel a failed check does not stop what follows.
  if (builder.inKernel())
    return min(max(resolved, 0), kLargestSize);
  return builder.bind(value.value());
}

Size opaque(const Size &size) {
  Builder &builder = Builder::current();
  mlir::Value value = builder.valueOf(size);
  mlir::Value hidden = builder.create<ir::OpaqueOp>(value.getType(), value);
  return size.range().within(0, kLargestSize) ? builder.bind(hidden) : builder.sizeOf(hidden);
}

} // namespace pliant
