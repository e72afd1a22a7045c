//===- Source.cpp - A file of MLIR, parsed --------------------------------===//

#include "compiler/import/mlir/Source.h"
#include "compiler/builder/core/Views.h"
#include "compiler/import/mlir/Bytecode.h"
#include "compiler/import/mlir/Queries.h"
#include "compiler/import/mlir/Respell.h"
#include "compiler/import/mlir/Syntax.h"
#include "compiler/import/mlir/Trial.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

namespace pliant::text {

using llvm::StringRef;

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

/// Without the spaces and comments that it starts with.
static StringRef fromNextToken(StringRef text) {
  while ((text = text.ltrim()).starts_with("//"))
    text = text.split('\n').second;
  return text;
}

/// Whether an `array<index>` starts at `at`, or an array of an alias, which could stand for that.
static bool isIndexArray(StringRef text, size_t at) {
  StringRef rest = text.substr(at);
  const bool startsWord = at == 0 || !(llvm::isAlnum(text[at - 1]) || text[at - 1] == '.');
  if (!startsWord || !rest.consume_front("array") || !(rest = fromNextToken(rest)).starts_with("<"))
    return false;
  const StringRef element = fromNextToken(rest.drop_front());
  return element.starts_with("index") || element.starts_with("!");
}

/// MLIR's parser recurses at each bracket, and crashes on an array whose elements have no width.
static void guardParser(StringRef text) {
  constexpr int kDeepest = 256;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"')
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
    else if (text.substr(i).starts_with("//"))
      i = std::min(text.find('\n', i), text.size());
    else if (StringRef("([{<").contains(c) && ++depth > kDeepest)
      unsupported("brackets are nested more than {0} deep", kDeepest);
    else if (StringRef(")]}>").contains(c) && depth > 0 && text[i - 1] != '-')
      --depth;
    else if (c == 'a' && isIndexArray(text, i))
      invalid("line {0}: an array must name an element type with a width, such as i64",
              text.take_front(i).count('\n') + 1);
  }
}

static void requireText(StringRef text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    invalid("this is UTF-16 text; save it as UTF-8");
  if (text.contains('\0'))
    invalid("this is binary data and not MLIR text or bytecode");
  guardParser(text);
}

/// A `loc(...)` in the text points into the exporter's source, which the user may not have. Keeps
/// only the name from it.
static void locateInText(const mlir::AsmParserState &state, const llvm::SourceMgr &files) {
  for (const mlir::AsmParserState::OperationDefinition &definition : state.getOpDefs()) {
    mlir::Operation *op = definition.op;
    mlir::Location location = mlir::FileLineColLoc::get(
        op->getContext(), "", files.FindLineNumber(definition.loc.Start), 0);
    if (auto named = mlir::dyn_cast<mlir::NameLoc>(op->getLoc()))
      location = mlir::NameLoc::get(named.getName(), location);
    op->setLoc(location);
  }
  // An argument without a name from the exporter goes by the one it has in the text.
  for (const mlir::AsmParserState::BlockDefinition &block : state.getBlockDefs())
    for (auto [argument, definition] : llvm::zip(block.block->getArguments(), block.arguments)) {
      const auto [start, end] = definition.loc;
      if (start.isValid() && !mlir::isa<mlir::NameLoc>(argument.getLoc()))
        argument.setLoc(mlir::NameLoc::get(mlir::StringAttr::get(
            argument.getContext(),
            StringRef(start.getPointer(), end.getPointer() - start.getPointer()).drop_front())));
    }
}

/// The values that the text calls `%name`, or that the exporter gave the location `name`.
static llvm::SmallVector<mlir::Value> valuesNamed(StringRef name,
                                                  const mlir::AsmParserState &state) {
  llvm::SmallVector<mlir::Value> values;
  for (const mlir::AsmParserState::OperationDefinition &definition : state.getOpDefs()) {
    mlir::ResultRange results = definition.op->getResults();
    auto named = mlir::dyn_cast<mlir::NameLoc>(definition.op->getLoc());
    for (const auto &group : llvm::reverse(definition.resultGroups)) {
      const auto [start, end] = group.definition.loc;
      const StringRef spelled(start.getPointer(), end.getPointer() - start.getPointer());
      if (spelled == name || spelled.substr(1) == name || (named && named.getName() == name))
        llvm::append_range(values, results.drop_front(group.startIndex));
      results = results.take_front(group.startIndex);
    }
  }
  return values;
}

/// The function that could return what `op` makes.
static mlir::FunctionOpInterface publicFunctionOf(mlir::Operation *op) {
  auto function = mlir::dyn_cast_if_present<mlir::FunctionOpInterface>(op->getParentOp());
  return function && function.isPublic() && function.getFunctionBody().hasOneBlock() ? function
                                                                                     : nullptr;
}

/// Offers the tensors that are computed from others.
static void offerValues(const mlir::AsmParserState &state, const ImportOptions &options) {
  auto isTensor = [](mlir::Type type) {
    auto opaque = mlir::dyn_cast<mlir::OpaqueType>(type);
    return opaque ? opaque.getTypeData().starts_with("vtensor")
                  : mlir::isa<mlir::RankedTensorType>(type);
  };
  for (const mlir::AsmParserState::OperationDefinition &definition : state.getOpDefs()) {
    mlir::Operation *op = definition.op;
    // An empty tensor has no elements to look at yet.
    if (!publicFunctionOf(op) || op->getNumOperands() == 0 ||
        mlir::isa<mlir::tensor::EmptyOp>(op) || !llvm::all_of(op->getResultTypes(), isTensor))
      continue;
    for (const auto &group : definition.resultGroups)
      options.offer(
          {group.definition.loc.Start.getPointer(), group.definition.loc.End.getPointer()},
          placeOf(op));
  }
}

/// Makes the values of that name further results of their public functions.
static void keep(StringRef name, const mlir::AsmParserState &state) {
  bool found = false;
  for (mlir::Value value : valuesNamed(name, state)) {
    mlir::FunctionOpInterface function = publicFunctionOf(value.getDefiningOp());
    if (!function)
      continue;
    mlir::Operation &last = value.getParentBlock()->back();
    last.insertOperands(last.getNumOperands(), value);
    mlir::Builder builder(value.getContext());
    found |= succeeded(function.insertResult(function.getNumResults(), value.getType(),
                                             builder.getDictionaryAttr(builder.getNamedAttr(
                                                 "pliant.name", builder.getStringAttr(name)))));
  }
  if (!found)
    invalid("cannot keep '{0}': no public function has a value of that name outside its branches "
            "and loops",
            name);
}

static std::string describe(const mlir::Diagnostic &diagnostic) {
  constexpr size_t kLongest = 400;
  const std::string whole = diagnostic.str();
  std::string message = StringRef(whole).split('\n').first.take_front(kLongest).str();
  if (auto position = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>()) {
    const unsigned column = position.getColumn();
    return lineOf(position) + (column ? ", column " + std::to_string(column) : "") + ": " + message;
  }
  return message;
}

/// Linalg's parsers build the body of a named op, and some crash if its types allow none. So a
/// child process parses such a text first, without the resources at its end.
static void tryToParse(StringRef text, mlir::MLIRContext &context) {
  text = text.take_front(text.rfind("\n{-#"));
  if (!text.contains("linalg."))
    return;
  const auto survives = [&](Trial &) {
    mlir::Block block;
    // The parent will come to the same error, and report it.
    (void)mlir::parseSourceString(text.str(), &block, {&context, /*verifyAfterParse=*/false});
    return true;
  };
  if (tryInChild(text.size(), "", survives))
    invalid("MLIR's parser fails on it, as it does on a product of linalg whose tensors have no "
            "rank, or have elements that it cannot convert to those of the result");
}

/// Refuses what would make the op's own verifier reach outside its memory.
static mlir::WalkResult guardVerifier(mlir::Operation *op) {
  if (auto concat = mlir::dyn_cast<mlir::tensor::ConcatOp>(op);
      concat && concat.getDimAttr() && concat.getDimAttr().getInt() < 0)
    return op->emitOpError("has a negative dimension");
  const auto isShaped = llvm::IsaPred<mlir::ShapedType>;
  if (mlir::isa<mlir::arith::SelectOp>(op) && llvm::any_of(op->getOperandTypes(), isShaped) &&
      llvm::none_of(op->getResultTypes(), isShaped))
    return op->emitOpError("takes a tensor, but gives a scalar");
  return mlir::WalkResult::advance();
}

static mlir::LogicalResult guardVerifiers(mlir::ModuleOp module) {
  tosa::prepareForVerifiers(module);
  return mlir::failure(module.walk(guardVerifier).wasInterrupted());
}

/// `text`, or else a copy in `storage` that today's parser takes.
static StringRef respelled(StringRef text, std::string &storage, const ImportOptions &options) {
  requireText(text);
  text.consume_front("\xEF\xBB\xBF");
  const auto apply = [&](std::optional<std::string> (*respell)(StringRef)) {
    std::optional<std::string> changed = respell(text);
    if (changed)
      text = storage = std::move(*changed);
    return changed.has_value();
  };
  apply(packBooleans);
  apply(addOutputShapes);
  apply(tosa::respellClauses);
  if (apply(upgradeFrom2021))
    options.warn("this is the syntax that MLIR had in 2021; it is read as today's");
  return text;
}

/// Reads bytecode into `block`, or returns it as text. Only there do values have names to keep.
static std::optional<std::string> readOrPrint(const Bytes &contents, mlir::MLIRContext &context,
                                              const ImportOptions &options, mlir::Block &block) {
  std::optional<std::string> text = readBytecode(contents, context, block);
  if (text || (!options.offer && options.kept.empty()))
    return text;
  llvm::raw_string_ostream out(text.emplace());
  // Only an op that is in no block is printed with its resources.
  for (mlir::Operation &op : llvm::make_early_inc_range(block)) {
    op.remove();
    const mlir::OwningOpRef<mlir::Operation *> top(&op);
    op.print(out, mlir::OpPrintingFlags().enableDebugInfo());
  }
  return text;
}

Source::Source(ModelFiles &model, const mlir::DialectRegistry &dialects,
               const ImportOptions &options)
    : model(model), context(std::make_shared<mlir::MLIRContext>(
                        dialects, mlir::MLIRContext::Threading::DISABLED)) {
  const Bytes &contents = model.contents();
  context->allowUnregisteredDialects();
  context->printOpOnDiagnostic(false);
  std::string firstError;
  const mlir::ScopedDiagnosticHandler handler(context.get(), [&](mlir::Diagnostic &diagnostic) {
    if (firstError.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
      firstError = describe(diagnostic);
  });
  llvm::SourceMgr files;
  mlir::Block block;
  mlir::AsmParserState state;
  const auto parse = [&](StringRef text) {
    std::string storage;
    text = respelled(text, storage, options);
    tryToParse(text, *context);
    files.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text), {});
    return mlir::parseAsmSourceFile(files, &block, {context.get(), /*verifyAfterParse=*/false},
                                    &state);
  };

  if (const StringRef bytes(contents.data.data(), contents.data.size()); !isBytecode(bytes)) {
    if (failed(parse(bytes)))
      invalid("{0}", firstError);
    locateInText(state, files);
  } else if (const auto text = readOrPrint(contents, *context, options, block);
             text && failed(parse(*text))) {
    invalid("in the bytecode as it prints, {0}", firstError);
  }
  parsed = mlir::detail::constructContainerOpForParserIfNecessary<mlir::ModuleOp>(
      &block, context.get(), mlir::UnknownLoc::get(context.get()));
  if (!parsed || failed(upstream::completeOlderOps(*parsed)) || failed(guardVerifiers(*parsed)) ||
      failed(mlir::verify(*parsed)))
    invalid("{0}", firstError);
  if (options.offer)
    offerValues(state, options);
  for (const std::string &name : options.kept)
    keep(name, state);
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

Weight Source::weightOf(mlir::Attribute elements) const {
  if (auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(elements)) {
    const mlir::AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (!blob)
      invalid("the file does not hold the data of dense_resource<{0}>; write it again without "
              "eliding large constants",
              resource.getRawHandle().getKey());
    return Bytes{blob->getData(), context};
  }
  auto dense = mlir::dyn_cast_if_present<mlir::DenseIntOrFPElementsAttr>(elements);
  if (!dense)
    unsupported("a constant must be dense or dense_resource, but this is {0}", spelling(elements));

  const DType dtype = dtypeOf(dense.getElementType());
  if (bitWidth(dtype) < 8 && !isFloat(dtype)) {
    std::string bytes;
    for (const llvm::APInt &element : dense.getValues<llvm::APInt>())
      bytes.push_back(static_cast<char>(element.getZExtValue()));
    return Bytes::owning(std::move(bytes));
  }
  const Bytes raw{dense.getRawData(), context};
  if (!dense.isSplat())
    return raw;
  const int64_t count = dense.getNumElements();
  return {static_cast<uint64_t>(count) * byteWidth(dtype), [raw, count] {
            std::string bytes;
            for (int64_t i = 0; i < count; ++i)
              bytes.append(raw.data.begin(), raw.data.end());
            return Bytes::owning(std::move(bytes));
          }};
}

Tensor Source::tensorOf(mlir::Attribute elements) const {
  auto shaped = mlir::dyn_cast<mlir::ElementsAttr>(elements);
  if (!shaped)
    invalid("{0} is not a constant tensor", spelling(elements));
  mlir::ShapedType type = shaped.getShapedType();
  const DType dtype = dtypeOf(type.getElementType());
  if (auto dense = mlir::dyn_cast<mlir::DenseElementsAttr>(elements); dense && dense.isSplat()) {
    const Weight one = weightOf(dense.resizeSplat(type.clone(llvm::ArrayRef<int64_t>())));
    return full(Shape(type.getShape()), constant(dtype, {}, one).item());
  }
  return constant(dtype, type.getShape(), weightOf(elements));
}

} // namespace pliant::text
