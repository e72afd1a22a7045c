//===- MappedFiles.cpp - Files of weights that may not fit in memory ------===//

#include "compiler/ir/MappedFiles.h"
#include "compiler/support/Files.h"

#include "llvm/Support/MemoryBuffer.h"

#include <sys/mman.h>

namespace pliant {

static std::vector<std::weak_ptr<llvm::MemoryBuffer>> &mappings() {
  static std::vector<std::weak_ptr<llvm::MemoryBuffer>> all;
  return all;
}

llvm::ErrorOr<Bytes> mapFile(const std::string &path) {
  auto buffer =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    return buffer.getError();
  noteRead(path);
  const std::shared_ptr<llvm::MemoryBuffer> owner = std::move(*buffer);
  // A small file has been read instead.
  if (owner->getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap)
    mappings().push_back(owner);
  return Bytes{{owner->getBufferStart(), owner->getBufferSize()}, owner};
}

void releasePages() {
  for (const auto &mapping : mappings())
    if (const std::shared_ptr<llvm::MemoryBuffer> file = mapping.lock())
      madvise(const_cast<char *>(file->getBufferStart()), file->getBufferSize(), MADV_DONTNEED);
}

void releasePagesAfter(const Weight &weight) {
  constexpr uint64_t kFewestBytes = 1 << 20;
  if (weight.size() >= kFewestBytes)
    releasePages();
}

} // namespace pliant
