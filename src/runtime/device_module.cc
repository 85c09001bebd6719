#include "runtime/device_module.h"

#include "base/check.h"
#include "base/os/library.h"

namespace skiff::runtime {
namespace {

const DeviceModule& Load(const char* stem, const char* name) {
  const std::string file = os::LibraryFileName(stem);
  void* library = nullptr;
  try {
    // It stays loaded: tensors and errors that it made may outlive every model.
    library = os::OpenLibrary(file);
  } catch (const std::runtime_error& error) {
    Fail("this installation of Skiff has no {} back end: {}", name, error.what());
  }
  const auto entry =
      reinterpret_cast<decltype(&SkiffModule)>(os::FindSymbol(library, "SkiffModule"));
  const DeviceModule* module = entry != nullptr ? entry(SKIFF_VERSION) : nullptr;
  Check(module != nullptr, "{} is not the one of Skiff {}", file, SKIFF_VERSION);
  return *module;
}

template <Device>
const DeviceModule& LoadOnce(const char* stem, const char* name) {
  static const DeviceModule& module = Load(stem, name);
  return module;
}

}  // namespace

const DeviceModule& LoadModule(Device device) {
  using enum Device;
  if (device == kCuda) return LoadOnce<kCuda>("skiff_cuda", "CUDA");
  if (device == kOpenCl) return LoadOnce<kOpenCl>("skiff_opencl", "OpenCL");
  return LoadOnce<kNpu>("skiff_npu", "NPU");
}

}  // namespace skiff::runtime
