//===- Driver.cpp - The first GPU, through the CUDA driver or HIP ---------===//
// The two have the same functions under different names. They are found at run
// time, so neither toolkit is needed to build. Work goes to the default stream
// of the primary context, which PyTorch and JAX share.
//===----------------------------------------------------------------------===//

#include "runtime/gpu/Device.h"

#include <dlfcn.h>

namespace pliant::runtime {
namespace {

/// CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES.
constexpr int kMostDynamicSharedBytes = 8;

/// Prefers a library that the process has loaded: two versions of HIP would share no memory.
void *openAny(const std::vector<const char *> &names) {
  for (const int ifLoaded : {RTLD_NOLOAD, 0})
    for (const char *name : names)
      if (void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | ifLoaded))
        return library;
  return nullptr;
}

class Driver final : public Device {
public:
  explicit Driver(bool isCUDA)
      : Device({isCUDA ? PLIANT_DEVICE_CUDA : PLIANT_DEVICE_ROCM, 0}), isCUDA(isCUDA) {
    library =
        openAny(isCUDA ? std::vector{"libcuda.so.1"}
                       : std::vector{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"});
    if (!library)
      raise(PLIANT_UNSUPPORTED, "the module needs ",
            isCUDA ? "an NVIDIA GPU and its driver" : "an AMD GPU and HIP",
            ", but this machine has no ", isCUDA ? "libcuda.so.1" : "libamdhip64.so",
            "; compile it for --target host, or with --emulate");
    find(describe, "cuGetErrorString", "hipDrvGetErrorString");
    find(allocateMemory, "cuMemAlloc_v2", "hipMalloc");
    find(freeMemory, "cuMemFree_v2", "hipFree");
    find(copies[0], "cuMemcpyHtoD_v2", "hipMemcpyHtoD");
    find(copies[1], "cuMemcpyDtoH_v2", "hipMemcpyDtoH");
    find(copies[2], "cuMemcpyDtoD_v2", "hipMemcpyDtoD");
    find(synchronize, "cuStreamSynchronize", "hipStreamSynchronize");
    find(loadModule, "cuModuleLoadData", "hipModuleLoadData");
    find(unloadModule, "cuModuleUnload", "hipModuleUnload");
    find(getFunction, "cuModuleGetFunction", "hipModuleGetFunction");
    find(launchKernel, "cuLaunchKernel", "hipModuleLaunchKernel");
    find(getContext, "cuCtxGetCurrent", "hipCtxGetCurrent");
    find(setContext, "cuCtxSetCurrent", "hipCtxSetCurrent");
    if (isCUDA)
      find(setAttribute, "cuFuncSetAttribute", nullptr);

    int (*initialize)(unsigned) = nullptr;
    int (*getDevice)(int *, int) = nullptr;
    int (*getName)(char *, int, int) = nullptr;
    int (*retainContext)(void **, int) = nullptr;
    find(initialize, "cuInit", "hipInit");
    find(getDevice, "cuDeviceGet", "hipDeviceGet");
    find(getName, "cuDeviceGetName", "hipDeviceGetName");
    find(retainContext, "cuDevicePrimaryCtxRetain", "hipDevicePrimaryCtxRetain");
    int device = 0;
    require(initialize(0), "cannot start the GPU's driver");
    require(getDevice(&device, 0), "cannot find a GPU");
    require(getName(name, sizeof name - 1, device), "cannot find a GPU");
    require(retainContext(&context, device), "cannot open the GPU");
  }

  char *allocate(size_t bytes) override {
    constexpr int kOutOfMemory = 2; // In both drivers.
    const Current current(*this);
    char *memory = nullptr;
    const int status = allocateMemory(&memory, bytes);
    if (status == kOutOfMemory)
      return nullptr;
    require(status, "the GPU failed");
    return memory;
  }

  void free(char *memory) noexcept override {
    const Current current(*this);
    freeMemory(memory);
  }

  void copy(void *to, const void *from, size_t bytes, abi::Transfer direction) override {
    const Current current(*this);
    require(copies[static_cast<size_t>(direction)](to, from, bytes), "the GPU failed");
  }

  void wait() override {
    const Current current(*this);
    require(synchronize(nullptr), "the GPU failed");
  }

  std::unique_ptr<DeviceKernels> load(const abi::DeviceCode &code,
                                      const std::string &target) override {
    const Current current(*this);
    auto loaded = std::make_unique<Kernels>(*this, code);
    if (const int status = loadModule(&loaded->module, code.image.c_str()); status != 0)
      raise(PLIANT_UNSUPPORTED, "the module was compiled for ", target, ", and this ", name,
            " cannot load it: ", reason(status));
    for (const abi::DeviceKernel &kernel : code.kernels) {
      void *&function = loaded->functions.emplace_back();
      require(getFunction(&function, loaded->module, kernel.name.c_str()), "cannot find a kernel");
      if (setAttribute && setAttribute(function, kMostDynamicSharedBytes,
                                       static_cast<int>(kernel.sharedBytes)) != 0)
        raise(PLIANT_UNSUPPORTED, "the module was compiled for ", target, " and needs ",
              kernel.sharedBytes, " bytes of shared memory, which this ", name, " lacks");
    }
    return loaded;
  }

private:
  /// Makes our context this thread's for a while, whichever its program has chosen. Pushing and
  /// popping would not do: in HIP, a pop leaves the thread on the device that was pushed.
  struct Current {
    explicit Current(Driver &driver) : driver(driver) {
      switched = driver.getContext(&previous) == 0 && previous != driver.context &&
                 driver.setContext(driver.context) == 0;
    }
    Current(const Current &) = delete;
    ~Current() {
      if (switched)
        driver.setContext(previous);
    }

    Driver &driver;
    void *previous = nullptr;
    bool switched = false;
  };

  struct Kernels : DeviceKernels {
    Kernels(Driver &driver, const abi::DeviceCode &code) : driver(driver), code(code) {}
    ~Kernels() override {
      if (const Current current(driver); module)
        driver.unloadModule(module);
    }

    void launch(const Launch &launch) override {
      const Current current(driver);
      static thread_local std::vector<void *> addresses;
      addresses.clear();
      for (int64_t &parameter : launch.parameters)
        addresses.push_back(&parameter);
      driver.require(driver.launchKernel(functions[launch.kernel], launch.blocks, 1, 1,
                                         launch.threads, 1, 1,
                                         code.kernels[launch.kernel].sharedBytes, nullptr,
                                         addresses.data(), nullptr),
                     "cannot launch a kernel");
    }

    Driver &driver;
    const abi::DeviceCode &code;
    void *module = nullptr;
    std::vector<void *> functions;
  };

  template <typename Function>
  void find(Function *&function, const char *inCUDA, const char *inHIP) {
    const char *symbol = isCUDA ? inCUDA : inHIP;
    function = reinterpret_cast<Function *>(dlsym(library, symbol));
    if (!function)
      raise(PLIANT_UNSUPPORTED, "the GPU's driver is too old: it lacks ", symbol);
  }

  std::string reason(int status) const {
    const char *text = nullptr;
    return describe(status, &text) == 0 && text ? text : concat("error ", status);
  }

  void require(int status, const char *attempt) const {
    if (status != 0)
      raise(PLIANT_SYSTEM_ERROR, attempt, ": ", reason(status));
  }

  bool isCUDA;
  void *library = nullptr, *context = nullptr;
  char name[128] = {};

  // Device addresses are 64-bit integers, which are passed as pointers are.
  int (*describe)(int, const char **);
  int (*allocateMemory)(char **, size_t);
  int (*freeMemory)(void *);
  int (*copies[3])(void *, const void *, size_t);
  int (*synchronize)(void *stream);
  int (*loadModule)(void **, const void *);
  int (*unloadModule)(void *);
  int (*getFunction)(void **, void *, const char *);
  int (*setAttribute)(void *, int, int) = nullptr;
  int (*launchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                      unsigned sharedBytes, void *stream, void **parameters, void **);
  int (*getContext)(void **);
  int (*setContext)(void *);
};

} // namespace

Device &Device::open(abi::Driver driver) {
  if (driver == abi::Driver::CUDA) {
    static Driver cuda(/*isCUDA=*/true);
    return cuda;
  }
  if (driver == abi::Driver::HIP) {
    static Driver hip(/*isCUDA=*/false);
    return hip;
  }
  if (driver != abi::Driver::Emulator)
    raise(PLIANT_UNSUPPORTED, "the module needs a newer runtime: it uses an unknown kind of GPU");
  return emulator();
}

} // namespace pliant::runtime
