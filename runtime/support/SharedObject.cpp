//===- SharedObject.cpp - Load a module's code from memory ----------------===//
// `dlopen` needs a path, so the code goes into an anonymous file and is opened
// as /proc/self/fd/N. The dynamic linker knows a library by that name: were N
// closed and reused while the library is loaded, the next module would silently
// get this one's code. So N stays open for as long as the library is loaded.
//===----------------------------------------------------------------------===//

#include "runtime/support/SharedObject.h"

#include <dlfcn.h>
#include <sys/mman.h>

namespace pliant::runtime {

static bool isLoaded(const std::string &path) {
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (handle)
    dlclose(handle);
  return handle != nullptr;
}

SharedObject::SharedObject(std::string_view elf)
    : file(memfd_create("pliant-module", MFD_CLOEXEC), "cannot load the module's code"),
      path(concat("/proc/self/fd/", file.get())) {
  while (!elf.empty()) {
    const ssize_t written = write(file.get(), elf.data(), elf.size());
    if (written >= 0)
      elf.remove_prefix(written);
    else if (errno != EINTR)
      raiseSystemError("cannot load the module's code");
  }
  // Other code in the process may have been less careful with this N. Spell the path anew.
  while (isLoaded(path))
    path.insert(0, "/.");
  handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    raise(PLIANT_SYSTEM_ERROR, "cannot load the module's code: ", dlerror());
}

SharedObject::~SharedObject() {
  dlclose(handle);
  if (isLoaded(path))
    file.keepOpenForever();
}

void *SharedObject::find(const std::string &symbol) const {
  void *address = dlsym(handle, symbol.c_str());
  if (!address)
    raise(PLIANT_INVALID_MODULE, "the module is damaged: its code lacks ", symbol);
  return address;
}

} // namespace pliant::runtime
