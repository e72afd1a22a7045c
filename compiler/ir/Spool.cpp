//===- Spool.cpp - Derived weights that may not fit in memory -------------===//

#include "compiler/ir/Spool.h"
#include "compiler/support/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace pliant {

Bytes spooled(uint64_t size, llvm::function_ref<void(llvm::raw_ostream &)> write) {
  constexpr uint64_t kMostInMemory = 256 << 20;
  if (size <= kMostInMemory) {
    std::string buffer;
    buffer.reserve(size);
    llvm::raw_string_ostream stream(buffer);
    write(stream);
    return Bytes::owning(std::move(buffer));
  }
  auto require = [](std::error_code error) {
    if (error)
      temporaryFileFailed(error.message());
  };
  std::string path = temporaryPattern();
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0)
    require(llvm::errnoAsErrorCode());
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  require(llvm::sys::fs::remove(path));
  write(stream);
  stream.flush();
  std::error_code error = stream.error();
  stream.clear_error();
  require(error);
  auto mapped = llvm::MemoryBuffer::getOpenFileSlice(descriptor, path, size, 0);
  require(mapped.getError());
  std::shared_ptr<llvm::MemoryBuffer> owner = std::move(*mapped);
  return {{owner->getBufferStart(), owner->getBufferSize()}, owner};
}

} // namespace pliant
