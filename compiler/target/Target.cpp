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

/// `target` with one more extension, by its name in LLVM.
Target extended(Target target, const char *name, kernels::Extension extension,
                const char *feature) {
  target.name = name;
  target.extensions |= extension;
  target.features.emplace_back(feature);
  return target;
}

/// From the plainest to the best.
std::vector<Target> x86Levels() {
  const Target vnni = extended(x86V4(), "x86-64-v4-vnni", kernels::HasVnni, "+avx512vnni");
  // Intel's bf16 dot is slower than what it replaces, and only AMD's processors have SSE4a.
  Target zen4 = extended(vnni, "x86-64-zen4", kernels::HasBf16, "+avx512bf16");
  zen4.features.emplace_back("+sse4a");
  return {x86V3(), extended(x86V3(), "x86-64-v3-vnni", kernels::HasVnni, "+avxvnni"), x86V4(), vnni,
          zen4};
}

std::vector<Target> aarch64Levels() {
  const Target dot = extended(aarch64(), "aarch64-dot", kernels::HasDot, "+dotprod");
  return {aarch64(), dot, extended(dot, "aarch64-i8mm", kernels::HasI8mm, "+i8mm")};
}

/// The best level that this machine reaches. The CPU's own name would also enable extensions that
/// the loader could not check.
Target host() {
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  if (triple.getArch() != llvm::Triple::x86_64 && triple.getArch() != llvm::Triple::aarch64)
    unsupported("Pliant cannot generate code for this machine ({0})", triple.getArchName());
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  auto has = [&](llvm::StringRef feature) { return present.lookup(feature.drop_front()); };

  const std::vector<Target> levels = triple.isX86() ? x86Levels() : aarch64Levels();
  Target target = levels.front();
  for (llvm::StringRef feature : target.features)
    if (triple.isX86() && !has(feature))
      unsupported("this CPU lacks {0}; Pliant needs x86-64-v3, which has AVX2, FMA and F16C",
                  feature.drop_front());
  for (const Target &level : levels)
    if (llvm::all_of(level.features, has))
      target = level;
  if (target.instructionSet == InstructionSet::Avx512 && has("+avx512vbmi"))
    target.features.emplace_back("+avx512vbmi");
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
  const std::vector<Target> gpus{withGpu(Gpu::amd()), withGpu(Gpu::nvidia(80)),
                                 withGpu(Gpu::nvidia(90))};
  for (const Target &target : llvm::concat<const Target>(x86Levels(), aarch64Levels(), gpus)) {
    if (target.name == name)
      return target;
    known += ", " + target.name;
  }
  invalid("unknown target '{0}'; the targets are {1}", name, known);
}

std::vector<Target> Target::levelsOf(std::string_view name) {
  if (name == "x86-64")
    return x86Levels();
  return {named(name)};
}

} // namespace pliant
