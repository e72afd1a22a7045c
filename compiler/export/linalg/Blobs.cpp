//===- Blobs.cpp - Weights as resources, and the file that has them -------===//

#include "compiler/export/linalg/Blobs.h"
#include "compiler/ir/MappedFiles.h"
#include "compiler/ir/Spool.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Bytecode/Encoding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinDialect.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace mlir;

namespace pliant::exported {

/// So few are a shape or a table, which a reader and a back end's folders want to see.
static constexpr int64_t kMostInline = 8;
/// Enough for any element.
static constexpr uint32_t kAlignment = 8;

Value Blobs::write(ImplicitLocOpBuilder &ops, ir::WeightOp weight) {
  const auto type = cast<RankedTensorType>(weight.getType());
  const int64_t id = weight.getIdAttr().getInt();
  if (type.getNumElements() == 0)
    return tensor::EmptyOp::create(ops, type.getShape(), type.getElementType());
  // Upstream cannot lower a resource of bools.
  if (type.getElementType().isInteger(1)) {
    const Bytes bytes = weights[id].read();
    const auto bits = llvm::map_to_vector(bytes.data, [](char byte) { return byte != 0; });
    return arith::ConstantOp::create(ops, DenseElementsAttr::get(type, bits));
  }
  if (type.getNumElements() <= kMostInline)
    return arith::ConstantOp::create(
        ops, DenseElementsAttr::getFromRawBuffer(type, weights[id].read().data));

  if (!resources.contains(id))
    resources.try_emplace(id, Handle::getManagerInterface(ops.getContext())
                                  .insert("weight_" + std::to_string(resources.size())));
  return arith::ConstantOp::create(
      ops, DenseResourceElementsAttr::get(type, resources.find(id)->second));
}

SmallVector<std::pair<int64_t, Blobs::Handle>> Blobs::usedBy(ModuleOp module) {
  DenseSet<AsmDialectResourceHandle> used;
  module.walk([&](arith::ConstantOp constant) {
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue()))
      used.insert(resource.getRawHandle());
  });
  return llvm::filter_to_vector(resources,
                                [&](const auto &it) { return used.contains(it.second); });
}

/// Hands `bytes` to `write` a piece at a time, and lets go of the mapped pages behind each.
static void stream(StringRef bytes, llvm::function_ref<void(StringRef)> write) {
  constexpr size_t kBytesAtOnce = 4 << 20;
  for (size_t start = 0; start < bytes.size(); start += kBytesAtOnce) {
    const StringRef piece = bytes.substr(start, kBytesAtOnce);
    write(piece);
    releasePagesAfter(Bytes{{piece.data(), piece.size()}, nullptr});
  }
}

/// Upstream's printer would make a string of each whole blob, and need them all at once.
void Blobs::writeText(ModuleOp module, raw_ostream &out) {
  module.print(out, OpPrintingFlags().enableDebugInfo().assumeVerified());
  out << '\n';
  const auto used = usedBy(module);
  if (used.empty())
    return;
  out << "\n{-#\n  dialect_resources: {\n    builtin: {\n";
  llvm::ListSeparator comma(",\n");
  for (const auto &[id, handle] : used) {
    const llvm::support::ulittle32_t alignment(kAlignment);
    out << comma << "      " << handle.getKey() << ": \"0x"
        << llvm::toHex(StringRef(reinterpret_cast<const char *>(&alignment), sizeof(alignment)));
    const Bytes bytes = weights[id].read();
    stream({bytes.data.data(), bytes.data.size()},
           [&](StringRef piece) { out << llvm::toHex(piece); });
    out << '"';
  }
  out << "\n    }\n  }\n#-}\n";
}

namespace {

/// Passes everything on by `stream`.
class ReleasingStream : public raw_ostream {
public:
  explicit ReleasingStream(raw_ostream &out) : raw_ostream(/*unbuffered=*/true), out(out) {}

private:
  void write_impl(const char *data, size_t size) override {
    stream({data, size}, [&](StringRef piece) { out << piece; });
  }
  uint64_t current_pos() const override { return out.tell(); }

  raw_ostream &out;
};

} // namespace

/// Upstream's writer copies no blob, but wants them all at once. So a derived weight goes through a
/// mapped file.
void Blobs::writeBytecode(ModuleOp module, raw_ostream &out) {
  for (auto [id, handle] : usedBy(module)) {
    const Weight &weight = weights[id];
    auto derive = [&](raw_ostream &file) {
      const Bytes derived = weight.read();
      file.write(derived.data.data(), derived.data.size());
    };
    const Bytes bytes = weight.isDerived() ? spooled(weight.size(), derive) : weight.read();
    releasePagesAfter(weight);
    handle.getResource()->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
        bytes.data, kAlignment, [owner = bytes.owner](void *, size_t, size_t) {}));
  }
  // Later versions store each op's attributes without names, and so only this release could read
  // them.
  BytecodeWriterConfig config;
  config.setDesiredBytecodeVersion(bytecode::kNativePropertiesEncoding - 1);
  ReleasingStream releasing(out);
  if (failed(writeBytecodeToFile(module, releasing, config)))
    llvm::reportFatalInternalError("MLIR cannot write its own bytecode");
}

} // namespace pliant::exported
