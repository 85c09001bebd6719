/* The types of Paddle's C API. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PADDLE_CAPI_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define PADDLE_CAPI_EXPORT __attribute__((visibility("default")))
#endif

typedef struct PD_Config PD_Config;
typedef struct PD_Predictor PD_Predictor;
typedef struct PD_Tensor PD_Tensor;

typedef int8_t PD_Bool;
#ifndef TRUE
#define TRUE 1
#define FALSE 0
#endif

typedef int32_t PD_PrecisionType;
enum { PD_PRECISION_FLOAT32, PD_PRECISION_INT8, PD_PRECISION_HALF };

typedef int32_t PD_PlaceType;
enum { PD_PLACE_UNK = -1, PD_PLACE_CPU, PD_PLACE_GPU, PD_PLACE_XPU };

/* The two integer types are in the opposite order to the C++ API's. */
typedef int32_t PD_DataType;
enum {
  PD_DATA_UNK = -1,
  PD_DATA_FLOAT32,
  PD_DATA_INT32,
  PD_DATA_INT64,
  PD_DATA_UINT8,
  PD_DATA_INT8
};

typedef struct PD_OneDimArrayInt32 {
  size_t size;
  int32_t* data;
} PD_OneDimArrayInt32;

typedef struct PD_OneDimArrayInt64 {
  size_t size;
  int64_t* data;
} PD_OneDimArrayInt64;

typedef struct PD_OneDimArraySize {
  size_t size;
  size_t* data;
} PD_OneDimArraySize;

typedef struct PD_OneDimArrayCstr {
  size_t size;
  char** data;
} PD_OneDimArrayCstr;

typedef struct PD_TwoDimArraySize {
  size_t size;
  PD_OneDimArraySize** data;
} PD_TwoDimArraySize;

/* The size counts the final zero. */
typedef struct PD_Cstr {
  size_t size;
  char* data;
} PD_Cstr;

typedef struct PD_IOInfo {
  PD_Cstr* name;
  PD_OneDimArrayInt64* shape;
  PD_DataType dtype;
} PD_IOInfo;

typedef struct PD_IOInfos {
  size_t size;
  PD_IOInfo** io_info;
} PD_IOInfos;

/* Whatever a function returns of these types is the caller's to destroy. NULL is ignored. */
PADDLE_CAPI_EXPORT void PD_OneDimArrayInt32Destroy(PD_OneDimArrayInt32* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayInt64Destroy(PD_OneDimArrayInt64* array);
PADDLE_CAPI_EXPORT void PD_OneDimArraySizeDestroy(PD_OneDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayCstrDestroy(PD_OneDimArrayCstr* array);
PADDLE_CAPI_EXPORT void PD_TwoDimArraySizeDestroy(PD_TwoDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_CstrDestroy(PD_Cstr* text);
PADDLE_CAPI_EXPORT void PD_IOInfoDestroy(PD_IOInfo* info);
PADDLE_CAPI_EXPORT void PD_IOInfosDestroy(PD_IOInfos* infos);
