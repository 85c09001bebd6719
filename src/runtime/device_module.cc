#include "runtime/device_module.h"

#include <dlfcn.h>

#include "base/check.h"

namespace skiff::runtime {
namespace {

const DeviceModule& Load(const char* file, const char* name) {
  // It stays loaded: tensors and errors that it made may outlive every model.
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    Fail("this installation of Skiff has no {} back end: {}", name, dlerror());
  const auto entry = reinterpret_cast<decltype(&SkiffModule)>(dlsym(library, "SkiffModule"));
  const DeviceModule* module = entry != nullptr ? entry(SKIFF_VERSION) : nullptr;
  Check(module != nullptr, "{} is not the one of Skiff {}", file, SKIFF_VERSION);
  return *module;
}

template <Device>
const DeviceModule& LoadOnce(const char* file, const char* name) {
  static const DeviceModule& module = Load(file, name);
  return module;
}

}  // namespace

const DeviceModule& LoadModule(Device device) {
  using enum Device;
  if (device == kCuda) return LoadOnce<kCuda>("libskiff_cuda.so", "CUDA");
  if (device == kOpenCl) return LoadOnce<kOpenCl>("libskiff_opencl.so", "OpenCL");
  return LoadOnce<kNpu>("libskiff_npu.so", "NPU");
}

}  // namespace skiff::runtime
