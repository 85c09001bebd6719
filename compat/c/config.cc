// Implements the PD_Config functions of the C API on paddle_infer::Config.
#include <map>
#include <mutex>

#include "boundary.h"
#include "pd_config.h"

namespace paddle_c {
namespace {

// Paddle's releases disagree on whether PD_PredictorCreate destroys the config, so some bindings
// destroy it again. A PD_Config* is therefore a number that is never used twice, not an address.
class Configs {
 public:
  PD_Config* Add() {
    const std::lock_guard lock(mutex_);
    auto* handle = reinterpret_cast<PD_Config*>(++last_);  // NOLINT(performance-no-int-to-ptr)
    live_.try_emplace(handle);
    return handle;
  }

  Config& At(PD_Config* handle) {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(handle);
    if (found == live_.end()) {
      throw std::invalid_argument(
          "the config is NULL or destroyed (PD_PredictorCreate destroys it)");
    }
    return found->second;
  }

  void Remove(PD_Config* handle) {
    const std::lock_guard lock(mutex_);
    live_.erase(handle);
  }

 private:
  std::mutex mutex_;
  uintptr_t last_ = 0;
  std::map<PD_Config*, Config> live_;
};

// The table is never destroyed, since a binding's finalisers may run while the process exits.
Configs& AllConfigs() {
  static auto* configs = new Configs;
  return *configs;
}

paddle_infer::PrecisionType Precision(PD_PrecisionType precision) {
  if (precision < PD_PRECISION_FLOAT32 || precision > PD_PRECISION_HALF) {
    throw std::invalid_argument("there is no precision " + std::to_string(precision));
  }
  return static_cast<paddle_infer::PrecisionType>(precision);
}

}  // namespace

Config& Of(PD_Config* config) { return AllConfigs().At(config); }

}  // namespace paddle_c

using namespace paddle_c;

PD_Config* PD_ConfigCreate() {
  return Guard([] { return AllConfigs().Add(); });
}
void PD_ConfigDestroy(PD_Config* config) { AllConfigs().Remove(config); }

void PD_ConfigSetModel(PD_Config* config, const char* prog_file, const char* params_file) {
  Guard([&] { Of(config).SetModel(Text(prog_file), Text(params_file)); });
}
void PD_ConfigSetModelDir(PD_Config* config, const char* model_dir) {
  Guard([&] { Of(config).SetModel(Text(model_dir)); });
}
void PD_ConfigSetProgFile(PD_Config* config, const char* prog_file) {
  Guard([&] { Of(config).SetProgFile(Text(prog_file)); });
}
void PD_ConfigSetParamsFile(PD_Config* config, const char* params_file) {
  Guard([&] { Of(config).SetParamsFile(Text(params_file)); });
}
void PD_ConfigSetModelBuffer(PD_Config* config, const char* prog, size_t prog_size,
                             const char* params, size_t params_size) {
  Guard([&] { Of(config).SetModelBuffer(prog, prog_size, params, params_size); });
}
const char* PD_ConfigGetModelDir(PD_Config* config) {
  return Guard([&] { return Of(config).model_dir().c_str(); });
}
const char* PD_ConfigGetProgFile(PD_Config* config) {
  return Guard([&] { return Of(config).prog_file().c_str(); });
}
const char* PD_ConfigGetParamsFile(PD_Config* config) {
  return Guard([&] { return Of(config).params_file().c_str(); });
}
PD_Bool PD_ConfigModelFromMemory(PD_Config* config) {
  return Guard([&] { return Of(config).model_from_memory(); });
}

void PD_ConfigSwitchIrOptim(PD_Config* config, PD_Bool on) {
  Guard([&] { Of(config).SwitchIrOptim(on); });
}
PD_Bool PD_ConfigIrOptim(PD_Config* config) {
  return Guard([&] { return Of(config).ir_optim(); });
}
void PD_ConfigSetCpuMathLibraryNumThreads(PD_Config* config, int32_t threads) {
  Guard([&] { Of(config).SetCpuMathLibraryNumThreads(threads); });
}
int32_t PD_ConfigGetCpuMathLibraryNumThreads(PD_Config* config) {
  return Guard([&] { return Of(config).cpu_math_library_num_threads(); });
}
void PD_ConfigEnableMkldnnBfloat16(PD_Config* config) {
  Guard([&] { Of(config).EnableMkldnnBfloat16(); });
}
PD_Bool PD_ConfigMkldnnBfloat16Enabled(PD_Config* config) {
  return Guard([&] { return Of(config).mkldnn_bfloat16_enabled(); });
}
void PD_ConfigEnableOnednnBfloat16(PD_Config* config) {
  Guard([&] { Of(config).EnableMkldnnBfloat16(); });
}
PD_Bool PD_ConfigOnednnBfloat16Enabled(PD_Config* config) {
  return Guard([&] { return Of(config).mkldnn_bfloat16_enabled(); });
}

void PD_ConfigEnableUseGpu(PD_Config* config, uint64_t memory_pool_init_size_mb, int32_t device_id,
                           PD_PrecisionType precision) {
  Guard(
      [&] { Of(config).EnableUseGpu(memory_pool_init_size_mb, device_id, Precision(precision)); });
}
void PD_ConfigDisableGpu(PD_Config* config) {
  Guard([&] { Of(config).DisableGpu(); });
}
PD_Bool PD_ConfigUseGpu(PD_Config* config) {
  return Guard([&] { return Of(config).use_gpu(); });
}
int32_t PD_ConfigGpuDeviceId(PD_Config* config) {
  return Guard([&] { return Of(config).gpu_device_id(); });
}
int32_t PD_ConfigMemoryPoolInitSizeMb(PD_Config* config) {
  return Guard([&] { return Of(config).memory_pool_init_size_mb(); });
}
void PD_ConfigSetExecStream(PD_Config* config, void* stream) {
  Guard([&] { Of(config).SetExecStream(stream); });
}
void PD_ConfigEnableTensorRtEngine(PD_Config* config, int64_t workspace_size,
                                   int32_t max_batch_size, int32_t min_subgraph_size,
                                   PD_PrecisionType precision, PD_Bool use_static,
                                   PD_Bool use_calib_mode) {
  Guard([&] {
    Of(config).EnableTensorRtEngine(workspace_size, max_batch_size, min_subgraph_size,
                                    Precision(precision), use_static, use_calib_mode);
  });
}
PD_Bool PD_ConfigTensorRtEngineEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).tensorrt_engine_enabled(); });
}
void PD_ConfigCollectShapeRangeInfo(PD_Config* config, const char* path) {
  Guard([&] { Of(config).CollectShapeRangeInfo(Text(path)); });
}
PD_Bool PD_ConfigShapeRangeInfoCollected(PD_Config* config) {
  return Guard([&] { return Of(config).shape_range_info_collected(); });
}
const char* PD_ConfigShapeRangeInfoPath(PD_Config* config) {
  return Guard([&] { return NewChars(Of(config).shape_range_info_path()); });
}
void PD_ConfigEnableXpu(PD_Config* config, int32_t, PD_Bool, PD_Bool, const char*, const char*,
                        PD_Bool, PD_Bool) {
  Guard([&] { Of(config).EnableXpu(); });
}
PD_Bool PD_ConfigUseXpu(PD_Config* config) {
  return Guard([&] { return Of(config).use_xpu(); });
}
void PD_ConfigEnableCustomDevice(PD_Config* config, const char* type, int32_t device_id,
                                 PD_PrecisionType) {
  Guard([&] { Of(config).EnableCustomDevice(Text(type), device_id); });
}
PD_Bool PD_ConfigUseCustomDevice(PD_Config* config) {
  return Guard([&] { return Of(config).use_custom_device(); });
}
int32_t PD_ConfigCustomDeviceId(PD_Config* config) {
  return Guard([&] { return Of(config).custom_device_id(); });
}
int32_t PD_ConfigXpuDeviceId(PD_Config* config) {
  return Guard([&] { return Of(config).xpu_device_id(); });
}
char* PD_ConfigCustomDeviceType(PD_Config* config) {
  return Guard([&] { return NewChars(Of(config).custom_device_type()); });
}

PD_Cstr* PD_ConfigSummary(PD_Config* config) {
  return Guard([&] { return NewText(Of(config).Summary()); });
}
void PD_ConfigSetInvalid(PD_Config* config) {
  Guard([&] { Of(config).SetInValid(); });
}
PD_Bool PD_ConfigIsValid(PD_Config* config) {
  return Guard([&] { return Of(config).is_valid(); });
}
