//===- Link.cpp - From an object file to a module's shared object ---------===//
// lld runs in this process, against stubs of libc and libm. So a user needs no
// toolchain, any target links on any host, and a symbol that some machine might
// lack is an error now and not when the module is loaded.
//===----------------------------------------------------------------------===//

#include "compiler/driver/Link.h"

#include "compiler/codegen/Backend.h"
#include "compiler/driver/ScratchDirectory.h"
#include "compiler/support/Error.h"
#include "compiler/support/Files.h"
#include "kernels/Objects.h"
#include "runtime/abi/Calls.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Module.h"
#include "llvm/InterfaceStub/ELFObjHandler.h"
#include "llvm/InterfaceStub/IFSHandler.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

namespace pliant {
namespace {

constexpr const char *kFromLibc[] = {"memcmp", "memmove", "memset"};

/// Each also with the suffix f.
constexpr const char *kFromLibm[] = {
    "acos",  "acosh",  "asin", "asinh",     "atan",      "atan2", "atanh",     "cbrt",   "ceil",
    "cos",   "cosh",   "erf",  "erfc",      "exp",       "exp10", "exp2",      "expm1",  "floor",
    "fma",   "fmax",   "fmin", "fmod",      "frexp",     "hypot", "ldexp",     "lgamma", "log",
    "log10", "log1p",  "log2", "nearbyint", "nextafter", "pow",   "remainder", "rint",   "round",
    "sin",   "sincos", "sinh", "sqrt",      "tan",       "tanh",  "tgamma",    "trunc"};

/// What LLVM's back ends call, and not every system's libgcc has.
constexpr llvm::StringLiteral kSupportRoutines = R"(
; Rounding to odd keeps enough for a second, narrower rounding to be the correct one.
define internal float @roundToOdd(double %x) {
  %near = fptrunc double %x to float
  %back = fpext float %near to double
  %inexact = fcmp one double %back, %x
  %backSize = call double @llvm.fabs(double %back)
  %size = call double @llvm.fabs(double %x)
  %overshot = fcmp ogt double %backSize, %size
  %bits = bitcast float %near to i32
  %step = zext i1 %overshot to i32
  %truncated = sub i32 %bits, %step
  %sticky = zext i1 %inexact to i32
  %odd = or i32 %truncated, %sticky
  %result = bitcast i32 %odd to float
  ret float %result
}

define hidden half @__truncdfhf2(double %x) {
  %odd = call float @roundToOdd(double %x)
  %result = fptrunc float %odd to half
  ret half %result
}

; Without a symbol version, glibc on x86-64 gives its old SSE2 memcpy, but its best memmove.
declare ptr @memmove(ptr, ptr, i64)
define hidden ptr @memcpy(ptr %to, ptr %from, i64 %bytes) {
  %result = tail call ptr @memmove(ptr %to, ptr %from, i64 %bytes) nobuiltin
  ret ptr %result
}
)";

std::string supportObject(const Target &target) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  const std::unique_ptr<llvm::Module> module =
      llvm::parseAssemblyString(kSupportRoutines, error, context);
  assert(module && "the support routines parse");
  optimize(*module, target);
  return emitCode(*module, target, /*assembly=*/false);
}

std::string addStubLibrary(const ScratchDirectory &files, const char *name,
                           llvm::ArrayRef<const char *> functions,
                           llvm::ArrayRef<const char *> suffixes, const Target &target) {
  llvm::ifs::IFSStub stub;
  stub.SoName = name;
  stub.Target = llvm::ifs::parseTriple(target.triple);
  for (const std::string function : functions)
    for (const char *suffix : suffixes) {
      llvm::ifs::IFSSymbol &symbol = stub.Symbols.emplace_back(function + suffix);
      symbol.Type = llvm::ifs::IFSSymbolType::Func;
      symbol.Undefined = symbol.Weak = false;
    }
  if (llvm::Error error = llvm::ifs::writeBinaryStub(files.plainPath(name), stub))
    temporaryFileFailed(llvm::toString(std::move(error)));
  return files.path(name);
}

/// Returns the shared object. lld reads and writes only files.
std::string runLinker(const ScratchDirectory &files, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"ld.lld", "-shared", "--threads=1", "--no-undefined", "-o",
                                       files.plainPath("linked")});
  static std::mutex lldIsNotReentrant;
  const std::scoped_lock lock(lldIsNotReentrant);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  const auto pointers = llvm::map_to_vector(arguments, [](auto &text) { return text.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode == 0)
    return readFile(files.path("linked"));
  const llvm::StringRef complaint = llvm::StringRef(messages).trim();
  if (complaint.contains(files.plainPath("linked")))
    temporaryFileFailed(complaint.str());
  unsupported("cannot link the generated code: {0}", complaint);
}

} // namespace

std::string linkCodeObject(llvm::StringRef object) {
  const ScratchDirectory files;
  return runLinker(files, {files.add("kernels.o", object)});
}

std::string link(llvm::StringRef object, const Target &target) {
  const ScratchDirectory files;
  const std::string exports = std::string("{ global: ") + abi::kEntryPrefix + "*; local: *; };";
  return runLinker(
      files, {"--gc-sections", "-znow", "--version-script", files.add("exports", exports),
              files.add("model.o", object),
              // As from an archive: only if something in them is used.
              "--start-lib", files.add("kernels.o", kernels::objectCode(target.instructionSet)),
              files.add("support.o", supportObject(target)), "--end-lib", "--as-needed",
              addStubLibrary(files, "libm.so.6", kFromLibm, {"", "f"}, target),
              addStubLibrary(files, "libc.so.6", kFromLibc, {""}, target)});
}

} // namespace pliant
