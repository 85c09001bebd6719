// Translates Paddle-Lite's places and power modes into native options.
#include <optional>

#include "lite/api/paddle_api.h"
#include "skiff/error.h"
#include "skiff/options.h"

namespace paddle::lite_api {
namespace {

std::optional<skiff::Device> DeviceOf(TargetType target) {
  using enum TargetType;
  if (target == kHost || target == kX86 || target == kARM || target == kAny)
    return skiff::Device::kCpu;
  if (target == kCUDA) return skiff::Device::kCuda;
  if (target == kOpenCL) return skiff::Device::kOpenCl;
  if (target == kNPU || target == kNNAdapter) return skiff::Device::kNpu;
  return std::nullopt;
}

skiff::Cores CoresOf(PowerMode mode) {
  if (mode == LITE_POWER_HIGH || mode == LITE_POWER_RAND_HIGH) return skiff::Cores::kBig;
  if (mode == LITE_POWER_LOW || mode == LITE_POWER_RAND_LOW) return skiff::Cores::kLittle;
  return mode == LITE_POWER_FULL ? skiff::Cores::kFastest : skiff::Cores::kAny;
}

}  // namespace

void ConfigBase::ChooseDevices(skiff::Options& options) const {
  options.cores = CoresOf(power_mode_);
  options.cache_folder = opencl_folder_;
  std::string others;
  for (const Place& place : places_) {
    const std::optional<skiff::Device> device = DeviceOf(place.target);
    if (!device) {
      others += " " + place.DebugString();
      continue;
    }
    const bool is_set = device == skiff::Device::kOpenCl && opencl_precision_ != CL_PRECISION_AUTO;
    const bool half =
        is_set ? opencl_precision_ == CL_PRECISION_FP16 : place.precision == PrecisionType::kFP16;
    options.places.push_back({*device, half ? skiff::Precision::kHalf : skiff::Precision::kFp32});
    if (options.gpu == 0) options.gpu = place.device;
  }
  if (options.places.empty() && !places_.empty())
    throw skiff::Error("Skiff has a back end for none of the valid places:" + others);
}

bool ConfigBase::check_nnadapter_device_name(const std::string& name) const {
  return name == "intel_openvino" && skiff::HasDevice(skiff::Device::kNpu);
}

bool IsOpenCLBackendValid(bool) { return skiff::HasDevice(skiff::Device::kOpenCl); }

}  // namespace paddle::lite_api
