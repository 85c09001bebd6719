/* The functions of Paddle's C API that create and run a predictor. */
#pragma once

#include "pd_utils.h"

/* Destroys the config, also if it fails. */
PADDLE_CAPI_EXPORT PD_Predictor* PD_PredictorCreate(PD_Config* config);
PADDLE_CAPI_EXPORT PD_Predictor* PD_PredictorClone(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT void PD_PredictorDestroy(PD_Predictor* predictor);

PADDLE_CAPI_EXPORT size_t PD_PredictorGetInputNum(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT size_t PD_PredictorGetOutputNum(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT PD_OneDimArrayCstr* PD_PredictorGetInputNames(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT PD_OneDimArrayCstr* PD_PredictorGetOutputNames(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT PD_IOInfos* PD_PredictorGetInputInfos(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT PD_IOInfos* PD_PredictorGetOutputInfos(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT PD_Tensor* PD_PredictorGetInputHandle(PD_Predictor* predictor, const char* name);
PADDLE_CAPI_EXPORT PD_Tensor* PD_PredictorGetOutputHandle(PD_Predictor* predictor,
                                                          const char* name);

PADDLE_CAPI_EXPORT PD_Bool PD_PredictorRun(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT void PD_PredictorClearIntermediateTensor(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT uint64_t PD_PredictorTryShrinkMemory(PD_Predictor* predictor);

PADDLE_CAPI_EXPORT const char* PD_GetVersion(void);
