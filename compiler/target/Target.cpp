//===- Target.cpp - The machines that code can be generated for -----------===//

#include "compiler/target/Target.h"

#include "compiler/support/Error.h"
#include "compiler/target/Gpu.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

namespace pliant {
namespace {

using kernels::InstructionSet;

constexpr const char *kX86 = "x86_64-unknown-linux-gnu";

Target x86V3() {
  return {.name = "x86-64-v3",
          .triple = kX86,
          .cpu = "x86-64-v3",
          .features = {"+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe"},
          .vectorBytes = registersOf(InstructionSet::Avx2).vectorBytes,
          .instructionSet = InstructionSet::Avx2,
          .cacheBytes = 512 << 10};
}

Target x86V4() {
  Target target = x86V3();
  target.name = target.cpu = "x86-64-v4";
  llvm::append_values(target.features, "+avx512f", "+avx512bw", "+avx512cd", "+avx512dq",
                      "+avx512vl");
  target.vectorBytes = registersOf(InstructionSet::Avx512).vectorBytes;
  target.hasFreeMasks = true;
  target.instructionSet = InstructionSet::Avx512;
  target.cacheBytes = 1 << 20;
  return target;
}

Target aarch64() {
  return {.name = "aarch64",
          .triple = "aarch64-unknown-linux-gnu",
          .cpu = "generic",
          .features = {"+neon"},
          .vectorBytes = registersOf(InstructionSet::Neon).vectorBytes,
          .instructionSet = InstructionSet::Neon,
          .cacheBytes = 512 << 10};
}

/// The best level that this machine reaches, and those of its extensions that tensor code can use.
/// The CPU's own name would also enable others, which the loader could not check.
Target x86Host() {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  auto has = [&](llvm::StringRef feature) { return present.lookup(feature.drop_front()); };

  Target target = llvm::all_of(x86V4().features, has) ? x86V4() : x86V3();
  for (llvm::StringRef feature : target.features)
    if (!has(feature))
      unsupported("this CPU lacks {0}; Pliant needs x86-64-v3, which has AVX2, FMA and F16C",
                  feature.drop_front());
  if (target.instructionSet == InstructionSet::Avx512)
    for (const char *feature : {"+avx512vbmi", "+avx512vnni"})
      if (has(feature))
        target.features.emplace_back(feature);
  return target;
}

Target host() {
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  if (triple.getArch() != llvm::Triple::x86_64 && triple.getArch() != llvm::Triple::aarch64)
    unsupported("Pliant cannot generate code for this machine ({0})", triple.getArchName());
  Target target = triple.isX86() ? x86Host() : aarch64();
  target.name = "host";
  return target;
}

/// Its host code runs on any machine of this one's architecture.
Target withGpu(const Gpu &gpu) {
  Target target = llvm::Triple(llvm::sys::getProcessTriple()).isX86() ? x86V3() : aarch64();
  target.name = gpu.target.name;
  target.gpu = std::make_shared<Gpu>(gpu);
  return target;
}

} // namespace

Target Target::named(std::string_view name) {
  if (name == "host")
    return host();
  std::string known = "host, x86-64";
  for (const Target &target : {x86V3(), x86V4(), aarch64(), withGpu(Gpu::amd()),
                               withGpu(Gpu::nvidia(80)), withGpu(Gpu::nvidia(90))}) {
    if (target.name == name)
      return target;
    known += ", " + target.name;
  }
  invalid("unknown target '{0}'; the targets are {1}", name, known);
}

std::vector<Target> Target::levelsOf(std::string_view name) {
  if (name == "x86-64")
    return {x86V3(), x86V4()};
  return {named(name)};
}

} // namespace pliant
