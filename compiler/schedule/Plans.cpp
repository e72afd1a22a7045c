//===- Plans.cpp - The scheduler's decisions, as attributes ---------------===//

#include "compiler/schedule/Plans.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "compiler/schedule/Dialect.cpp.inc"
#include "compiler/schedule/Enums.cpp.inc"

namespace pliant::plan {

template <typename Element>
static FailureOr<SmallVector<Element>> parseList(AsmParser &parser) {
  SmallVector<Element> list;
  auto parseElement = [&]() -> ParseResult {
    FailureOr<Element> element = FieldParser<Element>::parse(parser);
    if (succeeded(element))
      list.push_back(*element);
    return LogicalResult(element);
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseElement))
    return failure();
  return list;
}

template <typename Element>
static void printList(AsmPrinter &printer, ArrayRef<Element> list) {
  printer << '[';
  llvm::interleaveComma(list, printer,
                        [&](Element element) { printer.printStrippedAttrOrType(element); });
  printer << ']';
}

} // namespace pliant::plan

#define GET_ATTRDEF_CLASSES
#include "compiler/schedule/Plans.cpp.inc"

namespace pliant::plan {

void PlanDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "compiler/schedule/Plans.cpp.inc"
      >();
}

using Complaint = function_ref<InFlightDiagnostic()>;

static bool isPowerOfTwo(int64_t number) { return number > 0 && llvm::isPowerOf2_64(number); }

static LogicalResult verifyPositive(Complaint complain, ArrayRef<int64_t> numbers) {
  return *llvm::min_element(numbers) > 0 ? success() : complain() << "needs positive numbers";
}

LogicalResult StretchAttr::verify(Complaint complain, int64_t lanes, StretchKind) {
  return isPowerOfTwo(lanes) ? success() : complain() << "needs a power of two of lanes";
}

LogicalResult SweepAttr::verify(Complaint complain, ArrayRef<int64_t> inner,
                                ArrayRef<StretchAttr> stretches) {
  if (inner.empty() != stretches.empty())
    return complain() << "needs stretches if, and only if, it has an inner loop";
  if (stretches.empty())
    return success();
  const StretchAttr last = stretches.back();
  const bool reachesEnd = last.getKind() == StretchKind::Masked ||
                          (last.getKind() == StretchKind::Whole && last.getLanes() == 1);
  return reachesEnd ? success() : complain() << "needs a last stretch that leaves no points over";
}

LogicalResult BundleAttr::verify(Complaint complain, BundleKind, ArrayRef<int64_t> axes,
                                 int64_t trips) {
  return axes.empty() ? complain() << "needs an axis" : verifyPositive(complain, trips);
}

LogicalResult VectorFoldAttr::verify(Complaint complain, ArrayRef<int64_t> inner, int64_t lanes,
                                     int64_t accumulators, int64_t) {
  if (inner.empty())
    return complain() << "needs an inner loop";
  if (!isPowerOfTwo(lanes) || !isPowerOfTwo(accumulators))
    return complain() << "needs a power of two of lanes and of accumulators";
  return success();
}

LogicalResult GrainAttr::verify(Complaint complain, int64_t multiple, int64_t leastWork,
                                int64_t mostWork, int64_t perThread, int64_t) {
  return verifyPositive(complain, {multiple, leastWork, mostWork, perThread});
}

LogicalResult RowBlocksAttr::verify(Complaint complain, int64_t elements, int64_t fewestRows) {
  return verifyPositive(complain, {elements, fewestRows});
}

LogicalResult BlockTileAttr::verify(Complaint complain, GpuUnit, ArrayRef<int64_t> shape,
                                    ArrayRef<int64_t> workers, int64_t stages, int64_t sharedBytes,
                                    int64_t residents, int64_t, int64_t, bool) {
  if (shape.size() != 3 || workers.size() != 2)
    return complain() << "needs rows, columns and depth, and the workers of the first two";
  return verifyPositive(complain, {*llvm::min_element(shape), *llvm::min_element(workers), stages,
                                   sharedBytes, residents});
}

LogicalResult SegmentsAttr::verify(Complaint complain, int64_t ops, int64_t fewest) {
  return verifyPositive(complain, {ops, fewest});
}

} // namespace pliant::plan
