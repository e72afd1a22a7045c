//===- Generate.h - From planned kernels to LLVM IR -----------------------===//
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/ir/Program.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/Module.h"

namespace pliant {

namespace gpu {
class DeviceModule;
} // namespace gpu

/// Where the weights that the code reads go in a module's file.
class WeightLayout {
public:
  explicit WeightLayout(const WeightTable &table) : table(table) {}

  /// Makes room for the weight when it is first asked for.
  uint64_t offsetOf(int64_t id);
  uint64_t bytes() const { return end; }
  void write(llvm::raw_ostream &stream) const;

private:
  const WeightTable &table;
  llvm::MapVector<int64_t, uint64_t> offsets;
  uint64_t end = 0;
};

/// Adds the entry points of `program`, and the kernels that they launch, to `module`. If there is a
/// `device`, those that can run on it go there, and the result says why the others cannot.
std::vector<std::string> generateCode(Program &program, const Target &target, WeightLayout &weights,
                                      llvm::Module &module, gpu::DeviceModule *device);

} // namespace pliant
