//===- Bytecode.cpp - MLIR bytecode, read here or printed by its maker ----===//
// MLIR's reader trusts its input: damage can crash it, or give it types and
// attributes that no text could have. So a child process tries the file first.
//===----------------------------------------------------------------------===//

#include "compiler/import/mlir/Bytecode.h"
#include "compiler/import/mlir/BytecodeOutline.h"
#include "compiler/import/mlir/Trial.h"
#include "compiler/support/Error.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/Encoding.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/SourceMgr.h"

namespace pliant::text {

using llvm::StringRef;

/// A FlatBuffer, which has no mark of its own. It starts with a small 32-bit offset.
static bool isSerializedExport(StringRef file) {
  return file.substr(2).starts_with(StringRef("\0\0", 2)) && file.contains(kBytecodeMagic) &&
         file.contains("StableHLO_v");
}

bool isBytecode(StringRef file) {
  return file.starts_with(kBytecodeMagic) || isSerializedExport(file);
}

/// The dialects of the ops whose encodings `context` does not know.
static llvm::SetVector<StringRef> foreignDialects(const BytecodeOutline &outline,
                                                  mlir::MLIRContext &context) {
  llvm::SetVector<StringRef> dialects;
  for (const StringRef op : outline.encodedOps) {
    const StringRef dialect = op.split('.').first;
    if (!context.getOrLoadDialect(dialect) || !context.isOperationRegistered(op))
      dialects.insert(dialect);
  }
  return dialects;
}

/// A blob may ask for any alignment up to a page's, which a file lacks only if it is not mapped.
static std::unique_ptr<llvm::MemoryBuffer> alignedBufferOf(llvm::ArrayRef<char> bytes) {
  const llvm::Align page(4096);
  if (llvm::isAddrAligned(page, bytes.data()))
    return llvm::MemoryBuffer::getMemBuffer({bytes.data(), bytes.size()}, "",
                                            /*RequiresNullTerminator=*/false);
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(bytes.size(), "", page);
  if (!copy)
    throw std::bad_alloc();
  llvm::copy(bytes, copy->getBufferStart());
  return copy;
}

static mlir::LogicalResult decode(const Bytes &file, mlir::MLIRContext &context,
                                  mlir::Block &block) {
  // Each blob holds on to the manager, and through it to the file.
  const std::shared_ptr<llvm::SourceMgr> files(new llvm::SourceMgr,
                                               [file](llvm::SourceMgr *unused) { delete unused; });
  files->AddNewSourceBuffer(alignedBufferOf(file.data), {});
  const mlir::ParserConfig config(&context, /*verifyAfterParse=*/false);
  addNewerEncodings(config);
  return mlir::readBytecodeFile(files, &block, config);
}

static bool hasAllElements(mlir::Attribute attribute) {
  if (auto dense = mlir::dyn_cast<mlir::DenseIntOrFPElementsAttr>(attribute)) {
    bool isSplat = false;
    return dense.getType().hasStaticShape() &&
           mlir::DenseElementsAttr::isValidRawBuffer(dense.getType(), dense.getRawData(), isSplat);
  }
  auto list = mlir::dyn_cast<mlir::DenseArrayAttr>(attribute);
  return !list || (list.getElementType().isIntOrFloat() &&
                   list.getRawData().size() ==
                       llvm::SaturatingMultiply<uint64_t>(
                           list.getSize(),
                           llvm::divideCeil(list.getElementType().getIntOrFloatBitWidth(), 8)));
}

/// The parser checks what the reader does not, so `top` is printed and parsed, but for its weights.
static mlir::LogicalResult checkAsText(mlir::Operation &top) {
  constexpr int64_t kMostPrinted = 16;
  const mlir::WalkResult constants = top.walk([](mlir::Operation *op) {
    return op->getAttrDictionary().walk([&](mlir::Attribute attribute) -> mlir::WalkResult {
      if (!hasAllElements(attribute))
        return op->emitOpError("has a constant whose data does not fit its type");
      return mlir::WalkResult::advance();
    });
  });
  if (constants.wasInterrupted())
    return mlir::failure();
  std::string text;
  llvm::raw_string_ostream out(text);
  top.print(out, mlir::OpPrintingFlags()
                     .printGenericOpForm()
                     .elideLargeElementsAttrs(kMostPrinted)
                     .elideLargeResourceString(0));
  mlir::Block again;
  return mlir::parseSourceString(text, &again, {top.getContext(), /*verifyAfterParse=*/false});
}

/// Why `file` cannot be read, if so.
static std::optional<std::string> tryToDecode(const Bytes &file, mlir::MLIRContext &context) {
  return tryInChild(file.data.size(), "MLIR's reader fails on it", [&](Trial &trial) {
    const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
        trial.fail(diagnostic.str());
    });
    mlir::Block block;
    return succeeded(decode(file, context, block)) &&
           llvm::all_of(block, [](mlir::Operation &top) { return succeeded(checkAsText(top)); });
  });
}

std::optional<std::string> readBytecode(const Bytes &file, mlir::MLIRContext &context,
                                        mlir::Block &block) {
  const StringRef bytes(file.data.data(), file.data.size());
  if (!bytes.starts_with(kBytecodeMagic))
    return printInPython(bytes, {"vhlo"}, "this is a serialized jax.export.Exported");

  const BytecodeOutline outline(bytes);
  if (outline.version > mlir::bytecode::kVersion)
    return printInPython(bytes, {},
                         llvm::formatv("this is version {0} of MLIR's bytecode, from {1}, and the "
                                       "newest that Pliant decodes is {2}",
                                       outline.version, outline.producer,
                                       uint64_t{mlir::bytecode::kVersion}));
  const llvm::SetVector<StringRef> foreign = foreignDialects(outline, context);
  if (foreign.contains("vhlo"))
    return printInPython(bytes, {"vhlo"},
                         "this is StableHLO's portable bytecode, from " + outline.producer);
  if (!foreign.empty())
    return printInPython(bytes, foreign.getArrayRef(),
                         "this bytecode has ops of " + llvm::join(foreign, ", ") +
                             " in encodings that Pliant does not know");

  const std::optional<std::string> failure = tryToDecode(file, context);
  if (failure && outline.producer != "MLIR" LLVM_VERSION_STRING)
    return printInPython(bytes, {},
                         llvm::formatv("the bytecode is damaged, or {0} encodes it otherwise than "
                                       "MLIR {1} does: {2}",
                                       outline.producer, LLVM_VERSION_MAJOR, *failure));
  if (failure || failed(decode(file, context, block)))
    invalid("the bytecode is damaged: {0}", failure.value_or("it changed as it was read"));
  return std::nullopt;
}

} // namespace pliant::text
