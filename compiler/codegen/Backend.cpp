//===- Backend.cpp - From LLVM IR to machine code -------------------------===//

#include "compiler/codegen/Backend.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

namespace pliant {
namespace {

/// The part of O2 that pays on generated kernels, each pass about once.
constexpr llvm::StringLiteral kPipeline =
    "function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,reassociate,"
    "loop-mssa(licm<no-allowspeculation>,loop-rotate,licm<allowspeculation>),"
    "early-cse,instcombine<no-verify-fixpoint>,adce,div-rem-pairs,simplifycfg),"
    "constmerge";

void initializeLLVM() {
  llvm::InitializeAllTargets();
  llvm::InitializeAllTargetMCs();
  llvm::InitializeAllAsmPrinters();
}

std::unique_ptr<llvm::TargetMachine> machineFor(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, initializeLLVM);

  const llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, error);
  assert(backend && "every Target has a back end");
  llvm::TargetOptions options;
  options.FunctionSections = target.vectorBytes != 0;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      backend->createTargetMachine(triple, target.cpu, llvm::join(target.features, ","), options,
                                   llvm::Reloc::PIC_, {}, llvm::CodeGenOptLevel::Default));
}

void setAttributes(llvm::Function &function, const Target &target) {
  function.addFnAttr("target-cpu", target.cpu);
  function.addFnAttr("target-features", llvm::join(target.features, ","));
  if (target.vectorBytes != 0)
    for (const char *attribute : {"min-legal-vector-width", "prefer-vector-width"})
      function.addFnAttr(attribute, std::to_string(8 * target.vectorBytes));
  if (target.name == "host")
    function.addFnAttr("tune-cpu", llvm::sys::getHostCPUName());
  function.setDoesNotThrow();
}

/// LLVM 22 miscompiles an AVX2 masked load whose mask turns out to be constant only once it is
/// split into registers: it may then read the lanes that are off. So each register of the mask goes
/// through an empty piece of assembly, which costs no instruction and hides its value.
void hideLoadMask(llvm::IntrinsicInst &load) {
  constexpr unsigned kMask = 1, kRegisterBits = 256;
  auto *loaded = llvm::cast<llvm::FixedVectorType>(load.getType());
  const unsigned bits = loaded->getScalarSizeInBits();
  const unsigned lanes = std::min(kRegisterBits / bits, loaded->getNumElements());
  // Narrower elements are loaded one by one.
  if (llvm::isa<llvm::Constant>(load.getArgOperand(kMask)) || bits < 32)
    return;
  llvm::IRBuilder<> code(&load);
  llvm::Type *type = llvm::FixedVectorType::get(code.getIntNTy(bits), lanes);
  auto *hide = llvm::InlineAsm::get(llvm::FunctionType::get(type, type, /*isVarArg=*/false), "",
                                    "=x,0", /*hasSideEffects=*/false);
  llvm::SmallVector<llvm::Value *> parts;
  for (unsigned first = 0; first < loaded->getNumElements(); first += lanes) {
    llvm::Value *part = code.CreateShuffleVector(load.getArgOperand(kMask),
                                                 llvm::createSequentialMask(first, lanes, 0));
    llvm::CallInst *hidden = code.CreateCall(hide, code.CreateSExt(part, type));
    hidden->setDoesNotAccessMemory();
    parts.push_back(hidden);
  }
  llvm::Value *whole = parts.size() > 1 ? llvm::concatenateVectors(code, parts) : parts.front();
  load.setArgOperand(kMask, code.CreateIsNeg(whole));
}

/// It also miscompiles an AVX-512 masked store that narrows its elements, if the mask is seen to
/// have one lane: that element is stored at its old width, over its neighbour.
void hideStoreMask(llvm::IntrinsicInst &store) {
  constexpr unsigned kMask = 2;
  auto *stored = llvm::cast<llvm::FixedVectorType>(store.getArgOperand(0)->getType());
  if (stored->getElementType()->isFloatTy() || stored->getScalarSizeInBits() == 64)
    return;
  llvm::IRBuilder<> code(&store);
  llvm::Value *mask = store.getArgOperand(kMask);
  llvm::Type *bits = code.getIntNTy(stored->getNumElements()), *word = code.getInt64Ty();
  auto *hide = llvm::InlineAsm::get(llvm::FunctionType::get(word, word, /*isVarArg=*/false), "",
                                    "=r,0", /*hasSideEffects=*/false);
  llvm::CallInst *hidden =
      code.CreateCall(hide, code.CreateZExt(code.CreateBitCast(mask, bits), word));
  hidden->setDoesNotAccessMemory();
  store.setArgOperand(kMask, code.CreateBitCast(code.CreateTrunc(hidden, bits), mask->getType()));
}

void hideMasks(llvm::Module &module, const Target &target) {
  const llvm::Intrinsic::ID affected =
      target.hasFreeMasks ? llvm::Intrinsic::masked_store : llvm::Intrinsic::masked_load;
  for (llvm::Function &intrinsic : module)
    if (intrinsic.getIntrinsicID() == affected)
      for (llvm::User *call : intrinsic.users())
        (target.hasFreeMasks ? hideStoreMask
                             : hideLoadMask)(*llvm::cast<llvm::IntrinsicInst>(call));
}

} // namespace

void setTarget(llvm::Module &module, const Target &target) {
  const std::unique_ptr<llvm::TargetMachine> machine = machineFor(target);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  module.setPICLevel(llvm::PICLevel::BigPIC);
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      setAttributes(function, target);
}

void optimize(llvm::Module &module, const Target &target) {
  setTarget(module, target);
  const std::unique_ptr<llvm::TargetMachine> machine = machineFor(target);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kPipeline));
  passes.run(module, modules);
  if (module.getTargetTriple().isX86())
    hideMasks(module, target);
}

std::string emitCode(llvm::Module &module, const Target &target, bool assembly, bool quickly) {
  const std::unique_ptr<llvm::TargetMachine> machine = machineFor(target);
  if (quickly)
    machine->setOptLevel(llvm::CodeGenOptLevel::None);
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  [[maybe_unused]] const bool failed = machine->addPassesToEmitFile(
      passes, stream, nullptr,
      assembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile);
  assert(!failed && "every back end writes both kinds of file");
  passes.run(module);
  return std::string(code);
}

} // namespace pliant
