/* The functions of Paddle's C API that choose a predictor's model, device and precision. */
#pragma once

#include "pd_utils.h"

PADDLE_CAPI_EXPORT PD_Config* PD_ConfigCreate(void);
/* This is harmless after PD_PredictorCreate has destroyed the config. */
PADDLE_CAPI_EXPORT void PD_ConfigDestroy(PD_Config* config);

PADDLE_CAPI_EXPORT void PD_ConfigSetModel(PD_Config* config, const char* prog_file,
                                          const char* params_file);
PADDLE_CAPI_EXPORT void PD_ConfigSetModelDir(PD_Config* config, const char* model_dir);
PADDLE_CAPI_EXPORT void PD_ConfigSetProgFile(PD_Config* config, const char* prog_file);
PADDLE_CAPI_EXPORT void PD_ConfigSetParamsFile(PD_Config* config, const char* params_file);
PADDLE_CAPI_EXPORT void PD_ConfigSetModelBuffer(PD_Config* config, const char* prog,
                                                size_t prog_size, const char* params,
                                                size_t params_size);
PADDLE_CAPI_EXPORT const char* PD_ConfigGetModelDir(PD_Config* config);
PADDLE_CAPI_EXPORT const char* PD_ConfigGetProgFile(PD_Config* config);
PADDLE_CAPI_EXPORT const char* PD_ConfigGetParamsFile(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigModelFromMemory(PD_Config* config);

PADDLE_CAPI_EXPORT void PD_ConfigSwitchIrOptim(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigIrOptim(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigSetCpuMathLibraryNumThreads(PD_Config* config, int32_t threads);
PADDLE_CAPI_EXPORT int32_t PD_ConfigGetCpuMathLibraryNumThreads(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableMkldnnBfloat16(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnBfloat16Enabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableOnednnBfloat16(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigOnednnBfloat16Enabled(PD_Config* config);

PADDLE_CAPI_EXPORT void PD_ConfigEnableUseGpu(PD_Config* config, uint64_t memory_pool_init_size_mb,
                                              int32_t device_id, PD_PrecisionType precision);
PADDLE_CAPI_EXPORT void PD_ConfigDisableGpu(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseGpu(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigGpuDeviceId(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigMemoryPoolInitSizeMb(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigSetExecStream(PD_Config* config, void* stream);
PADDLE_CAPI_EXPORT void PD_ConfigEnableTensorRtEngine(PD_Config* config, int64_t workspace_size,
                                                      int32_t max_batch_size,
                                                      int32_t min_subgraph_size,
                                                      PD_PrecisionType precision,
                                                      PD_Bool use_static, PD_Bool use_calib_mode);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtEngineEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigCollectShapeRangeInfo(PD_Config* config, const char* path);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigShapeRangeInfoCollected(PD_Config* config);
/* The caller frees the result with free(). */
PADDLE_CAPI_EXPORT const char* PD_ConfigShapeRangeInfoPath(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableXpu(PD_Config* config, int32_t, PD_Bool, PD_Bool,
                                           const char*, const char*, PD_Bool, PD_Bool);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseXpu(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableCustomDevice(PD_Config* config, const char* type,
                                                    int32_t device_id, PD_PrecisionType precision);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseCustomDevice(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigCustomDeviceId(PD_Config* config);
PADDLE_CAPI_EXPORT int32_t PD_ConfigXpuDeviceId(PD_Config* config);
/* The caller frees the result with free(). */
PADDLE_CAPI_EXPORT char* PD_ConfigCustomDeviceType(PD_Config* config);

PADDLE_CAPI_EXPORT PD_Cstr* PD_ConfigSummary(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigSetInvalid(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigIsValid(PD_Config* config);

/* These only tune Paddle, and have no effect but to be read back. */
PADDLE_CAPI_EXPORT void PD_ConfigEnableMKLDNN(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableONEDNN(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableMKLDNN(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableONEDNN(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigOnednnEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableMkldnnInt8(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableOnednnInt8(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnInt8Enabled(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigOnednnInt8Enabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableMkldnnQuantizer(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMkldnnQuantizerEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableMemoryOptim(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigMemoryOptimEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableGlogInfo(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigGlogInfoDisabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableProfile(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigProfileEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableNewIR(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigNewIREnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableNewExecutor(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigNewExecutorEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableFCPadding(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigUseFcPadding(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigAppendPass(PD_Config* config, const char* name);
PADDLE_CAPI_EXPORT void PD_ConfigInsertPass(PD_Config* config, size_t index, const char* name);
PADDLE_CAPI_EXPORT void PD_ConfigDeletePass(PD_Config* config, const char* name);
PADDLE_CAPI_EXPORT PD_OneDimArrayCstr* PD_ConfigAllPasses(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableONNXRuntime(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableONNXRuntime(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigONNXRuntimeEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableLiteEngine(PD_Config* config, PD_PrecisionType, PD_Bool,
                                                  size_t, const char**, size_t, const char**);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigLiteEngineEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableCudnn(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigCudnnEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableGpuMultiStream(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigThreadLocalStreamEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT float PD_ConfigFractionOfGpuMemoryForPool(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigSetTrtDynamicShapeInfo(PD_Config* config, size_t count,
                                                        const char** names, size_t*, int32_t**,
                                                        int32_t**, int32_t**, PD_Bool);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtDynamicShapeEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableTunedTensorRtDynamicShape(PD_Config* config,
                                                                 const char* path,
                                                                 PD_Bool builds_in_run);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTunedTensorRtDynamicShape(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTrtAllowBuildAtRuntime(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableVarseqlen(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtOssEnabled(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigEnableTensorRtDla(PD_Config* config, int32_t core);
PADDLE_CAPI_EXPORT PD_Bool PD_ConfigTensorRtDlaEnabled(PD_Config* config);

/* These have no effect at all. */
PADDLE_CAPI_EXPORT void PD_ConfigSetOptimCacheDir(PD_Config* config, const char* folder);
PADDLE_CAPI_EXPORT void PD_ConfigSwitchIrDebug(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT void PD_ConfigUseOptimizedModel(PD_Config* config, PD_Bool on);
PADDLE_CAPI_EXPORT void PD_ConfigPartiallyRelease(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigSetMkldnnCacheCapacity(PD_Config* config, int32_t capacity);
PADDLE_CAPI_EXPORT void PD_ConfigSetOnednnCacheCapacity(PD_Config* config, int32_t capacity);
PADDLE_CAPI_EXPORT void PD_ConfigSetMkldnnOp(PD_Config* config, size_t count, const char** ops);
PADDLE_CAPI_EXPORT void PD_ConfigSetOnednnOp(PD_Config* config, size_t count, const char** ops);
PADDLE_CAPI_EXPORT void PD_ConfigSetBfloat16Op(PD_Config* config, size_t count, const char** ops);
PADDLE_CAPI_EXPORT void PD_ConfigEnableORTOptimization(PD_Config* config);
PADDLE_CAPI_EXPORT void PD_ConfigDisableTensorRtOPs(PD_Config* config, size_t count,
                                                    const char** ops);
