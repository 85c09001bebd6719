/* The functions of Paddle's C API that fill a predictor's inputs and read its outputs. */
#pragma once

#include "pd_utils.h"

/* Destroys the handle, and leaves the predictor's input or output as it is. */
PADDLE_CAPI_EXPORT void PD_TensorDestroy(PD_Tensor* tensor);

PADDLE_CAPI_EXPORT const char* PD_TensorGetName(PD_Tensor* tensor);
PADDLE_CAPI_EXPORT PD_DataType PD_TensorGetDataType(PD_Tensor* tensor);
PADDLE_CAPI_EXPORT PD_OneDimArrayInt32* PD_TensorGetShape(PD_Tensor* tensor);
PADDLE_CAPI_EXPORT void PD_TensorReshape(PD_Tensor* tensor, size_t rank, const int32_t* shape);
PADDLE_CAPI_EXPORT PD_TwoDimArraySize* PD_TensorGetLod(PD_Tensor* tensor);
PADDLE_CAPI_EXPORT void PD_TensorSetLod(PD_Tensor* tensor, const PD_TwoDimArraySize* lod);

PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuFloat(PD_Tensor* tensor, const float* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuInt64(PD_Tensor* tensor, const int64_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuInt32(PD_Tensor* tensor, const int32_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuUint8(PD_Tensor* tensor, const uint8_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuInt8(PD_Tensor* tensor, const int8_t* data);

PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuFloat(PD_Tensor* tensor, float* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuInt64(PD_Tensor* tensor, int64_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuInt32(PD_Tensor* tensor, int32_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuUint8(PD_Tensor* tensor, uint8_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuInt8(PD_Tensor* tensor, int8_t* data);

PADDLE_CAPI_EXPORT float* PD_TensorMutableDataFloat(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT int64_t* PD_TensorMutableDataInt64(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT int32_t* PD_TensorMutableDataInt32(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT uint8_t* PD_TensorMutableDataUint8(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT int8_t* PD_TensorMutableDataInt8(PD_Tensor* tensor, PD_PlaceType place);

PADDLE_CAPI_EXPORT float* PD_TensorDataFloat(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size);
PADDLE_CAPI_EXPORT int64_t* PD_TensorDataInt64(PD_Tensor* tensor, PD_PlaceType* place,
                                               int32_t* size);
PADDLE_CAPI_EXPORT int32_t* PD_TensorDataInt32(PD_Tensor* tensor, PD_PlaceType* place,
                                               int32_t* size);
PADDLE_CAPI_EXPORT uint8_t* PD_TensorDataUint8(PD_Tensor* tensor, PD_PlaceType* place,
                                               int32_t* size);
PADDLE_CAPI_EXPORT int8_t* PD_TensorDataInt8(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size);
