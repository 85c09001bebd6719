// Implements the PD_Config functions whose settings only tune Paddle.
#include <map>

#include "boundary.h"
#include "pd_config.h"

using namespace paddle_c;

void PD_ConfigEnableMKLDNN(PD_Config* config) {
  Guard([&] { Of(config).EnableMKLDNN(); });
}
void PD_ConfigEnableONEDNN(PD_Config* config) {
  Guard([&] { Of(config).EnableMKLDNN(); });
}
void PD_ConfigDisableMKLDNN(PD_Config* config) {
  Guard([&] { Of(config).DisableMKLDNN(); });
}
void PD_ConfigDisableONEDNN(PD_Config* config) {
  Guard([&] { Of(config).DisableMKLDNN(); });
}
PD_Bool PD_ConfigMkldnnEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).mkldnn_enabled(); });
}
PD_Bool PD_ConfigOnednnEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).mkldnn_enabled(); });
}
void PD_ConfigEnableMkldnnInt8(PD_Config* config) {
  Guard([&] { Of(config).EnableMkldnnInt8(); });
}
void PD_ConfigEnableOnednnInt8(PD_Config* config) {
  Guard([&] { Of(config).EnableMkldnnInt8(); });
}
PD_Bool PD_ConfigMkldnnInt8Enabled(PD_Config* config) {
  return Guard([&] { return Of(config).mkldnn_int8_enabled(); });
}
PD_Bool PD_ConfigOnednnInt8Enabled(PD_Config* config) {
  return Guard([&] { return Of(config).mkldnn_int8_enabled(); });
}
void PD_ConfigEnableMkldnnQuantizer(PD_Config* config) {
  Guard([&] { Of(config).EnableMkldnnQuantizer(); });
}
PD_Bool PD_ConfigMkldnnQuantizerEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).mkldnn_quantizer_enabled(); });
}
void PD_ConfigEnableMemoryOptim(PD_Config* config, PD_Bool on) {
  Guard([&] { Of(config).EnableMemoryOptim(on); });
}
PD_Bool PD_ConfigMemoryOptimEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).enable_memory_optim(); });
}
void PD_ConfigDisableGlogInfo(PD_Config* config) {
  Guard([&] { Of(config).DisableGlogInfo(); });
}
PD_Bool PD_ConfigGlogInfoDisabled(PD_Config* config) {
  return Guard([&] { return Of(config).glog_info_disabled(); });
}
void PD_ConfigEnableProfile(PD_Config* config) {
  Guard([&] { Of(config).EnableProfile(); });
}
PD_Bool PD_ConfigProfileEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).profile_enabled(); });
}
void PD_ConfigEnableNewIR(PD_Config* config, PD_Bool on) {
  Guard([&] { Of(config).EnableNewIR(on); });
}
PD_Bool PD_ConfigNewIREnabled(PD_Config* config) {
  return Guard([&] { return Of(config).new_ir_enabled(); });
}
void PD_ConfigEnableNewExecutor(PD_Config* config, PD_Bool on) {
  Guard([&] { Of(config).EnableNewExecutor(on); });
}
PD_Bool PD_ConfigNewExecutorEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).new_executor_enabled(); });
}
void PD_ConfigDisableFCPadding(PD_Config* config) {
  Guard([&] { Of(config).DisableFCPadding(); });
}
PD_Bool PD_ConfigUseFcPadding(PD_Config* config) {
  return Guard([&] { return Of(config).use_fc_padding(); });
}
void PD_ConfigAppendPass(PD_Config* config, const char* name) {
  Guard([&] { Of(config).pass_builder()->AppendPass(Text(name)); });
}
void PD_ConfigInsertPass(PD_Config* config, size_t index, const char* name) {
  Guard([&] { Of(config).pass_builder()->InsertPass(index, Text(name)); });
}
void PD_ConfigDeletePass(PD_Config* config, const char* name) {
  Guard([&] { Of(config).DeletePass(Text(name)); });
}
PD_OneDimArrayCstr* PD_ConfigAllPasses(PD_Config* config) {
  return Guard([&] { return NewTexts(Of(config).pass_builder()->AllPasses()); });
}
void PD_ConfigEnableONNXRuntime(PD_Config* config) {
  Guard([&] { Of(config).EnableONNXRuntime(); });
}
void PD_ConfigDisableONNXRuntime(PD_Config* config) {
  Guard([&] { Of(config).DisableONNXRuntime(); });
}
PD_Bool PD_ConfigONNXRuntimeEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).use_onnxruntime(); });
}
void PD_ConfigEnableLiteEngine(PD_Config* config, PD_PrecisionType, PD_Bool, size_t, const char**,
                               size_t, const char**) {
  Guard([&] { Of(config).EnableLiteEngine(); });
}
PD_Bool PD_ConfigLiteEngineEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).lite_engine_enabled(); });
}
void PD_ConfigEnableCudnn(PD_Config* config) {
  Guard([&] { Of(config).EnableCUDNN(); });
}
PD_Bool PD_ConfigCudnnEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).cudnn_enabled(); });
}
void PD_ConfigEnableGpuMultiStream(PD_Config* config) {
  Guard([&] { Of(config).EnableGpuMultiStream(); });
}
PD_Bool PD_ConfigThreadLocalStreamEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).thread_local_stream_enabled(); });
}
float PD_ConfigFractionOfGpuMemoryForPool(PD_Config* config) {
  return Guard([&] { return Of(config).fraction_of_gpu_memory_for_pool(); });
}
void PD_ConfigSetTrtDynamicShapeInfo(PD_Config* config, size_t count, const char** names, size_t*,
                                     int32_t**, int32_t**, int32_t**, PD_Bool) {
  Guard([&] {
    std::map<std::string, std::vector<int>> shapes;
    for (const char* name : Elements(count, names)) shapes.try_emplace(Text(name));
    Of(config).SetTRTDynamicShapeInfo(shapes, shapes, shapes);
  });
}
PD_Bool PD_ConfigTensorRtDynamicShapeEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).tensorrt_dynamic_shape_enabled(); });
}
void PD_ConfigEnableTunedTensorRtDynamicShape(PD_Config* config, const char* path,
                                              PD_Bool builds_in_run) {
  Guard([&] { Of(config).EnableTunedTensorRtDynamicShape(Text(path), builds_in_run); });
}
PD_Bool PD_ConfigTunedTensorRtDynamicShape(PD_Config* config) {
  return Guard([&] { return Of(config).tuned_tensorrt_dynamic_shape(); });
}
PD_Bool PD_ConfigTrtAllowBuildAtRuntime(PD_Config* config) {
  return Guard([&] { return Of(config).trt_allow_build_at_runtime(); });
}
void PD_ConfigEnableVarseqlen(PD_Config* config) {
  Guard([&] { Of(config).EnableVarseqlen(); });
}
PD_Bool PD_ConfigTensorRtOssEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).tensorrt_varseqlen_enabled(); });
}
void PD_ConfigEnableTensorRtDla(PD_Config* config, int32_t core) {
  Guard([&] { Of(config).EnableTensorRtDLA(core); });
}
PD_Bool PD_ConfigTensorRtDlaEnabled(PD_Config* config) {
  return Guard([&] { return Of(config).tensorrt_dla_enabled(); });
}

void PD_ConfigSetOptimCacheDir(PD_Config* config, const char* folder) {
  Guard([&] { Of(config).SetOptimCacheDir(Text(folder)); });
}
void PD_ConfigSwitchIrDebug(PD_Config*, PD_Bool) { ForgetError(); }
void PD_ConfigUseOptimizedModel(PD_Config*, PD_Bool) { ForgetError(); }
void PD_ConfigPartiallyRelease(PD_Config*) { ForgetError(); }
void PD_ConfigSetMkldnnCacheCapacity(PD_Config*, int32_t) { ForgetError(); }
void PD_ConfigSetOnednnCacheCapacity(PD_Config*, int32_t) { ForgetError(); }
void PD_ConfigSetMkldnnOp(PD_Config*, size_t, const char**) { ForgetError(); }
void PD_ConfigSetOnednnOp(PD_Config*, size_t, const char**) { ForgetError(); }
void PD_ConfigSetBfloat16Op(PD_Config*, size_t, const char**) { ForgetError(); }
void PD_ConfigEnableORTOptimization(PD_Config*) { ForgetError(); }
void PD_ConfigDisableTensorRtOPs(PD_Config*, size_t, const char**) { ForgetError(); }
