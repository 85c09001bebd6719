/* The functions of Paddle's C API that destroy its arrays. */
#pragma once

#include "pd_types.h"

/* Whatever a function returns of these types is the caller's to destroy. NULL is ignored. */
PADDLE_CAPI_EXPORT void PD_OneDimArrayInt32Destroy(PD_OneDimArrayInt32* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayInt64Destroy(PD_OneDimArrayInt64* array);
PADDLE_CAPI_EXPORT void PD_OneDimArraySizeDestroy(PD_OneDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayCstrDestroy(PD_OneDimArrayCstr* array);
PADDLE_CAPI_EXPORT void PD_TwoDimArraySizeDestroy(PD_TwoDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_CstrDestroy(PD_Cstr* text);
PADDLE_CAPI_EXPORT void PD_IOInfoDestroy(PD_IOInfo* info);
PADDLE_CAPI_EXPORT void PD_IOInfosDestroy(PD_IOInfos* infos);
