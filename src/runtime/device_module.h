// The back ends for CUDA, OpenCL and NPUs are modules of their own, so that the core library needs
// no driver and stays small. This is all that the core asks of one. Both come from one build.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/backend.h"
#include "skiff/options.h"

namespace skiff::runtime {

class DeviceModule {
 public:
  virtual ~DeviceModule() = default;

  // Makes the device with this number ready, or throws and says what is missing.
  virtual void Open(int number) const = 0;
  virtual std::unique_ptr<Backend> MakeBackend(const Options& options) const = 0;
};

// Loads the module of kCuda, kOpenCl or kNpu. Throws if it is not installed.
const DeviceModule& LoadModule(Device device);

// What a module's SkiffModule returns.
template <typename Module>
const DeviceModule* ModuleForVersion(std::string_view wanted, std::string_view own) {
  // It is never destroyed, since a driver may shut down before static objects do.
  static const Module* const module = new Module;
  return wanted == own ? module : nullptr;
}

}  // namespace skiff::runtime

// The one symbol that a module exports. It returns null if the module is of another version of
// Skiff.
extern "C" SKIFF_EXPORT const skiff::runtime::DeviceModule* SkiffModule(std::string_view version);
