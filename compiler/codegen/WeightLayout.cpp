//===- WeightLayout.cpp - Where the weights go in a module's file ---------===//

#include "compiler/codegen/WeightLayout.h"
#include "compiler/ir/MappedFiles.h"

#include "llvm/Support/MathExtras.h"

namespace pliant {

uint64_t WeightLayout::offsetOf(int64_t id) {
  constexpr uint64_t kCacheLine = 64;
  auto [entry, isNew] = offsets.try_emplace(id, llvm::alignTo(end, kCacheLine));
  if (isNew)
    end = entry->second + table[id].size();
  return entry->second;
}

void WeightLayout::write(llvm::raw_ostream &stream) const {
  uint64_t written = 0;
  for (auto [id, offset] : offsets) {
    Bytes bytes = table[id].read();
    stream.write_zeros(offset - written).write(bytes.data.data(), bytes.data.size());
    written = offset + bytes.data.size();
    releasePagesAfter(table[id]);
  }
}

} // namespace pliant
