/* The handles and enumerations of Paddle's C API. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifndef _WIN32
#define PD_CAPI_DECL __attribute__((visibility("default")))
#elif defined(SKIFF_BUILDING)
#define PD_CAPI_DECL __declspec(dllexport)
#else
#define PD_CAPI_DECL
#endif

#ifdef __cplusplus
#define PADDLE_CAPI_EXPORT extern "C" PD_CAPI_DECL
#else
#define PADDLE_CAPI_EXPORT PD_CAPI_DECL
#endif

/* Paddle marks ownership with these, and so do some of its callers. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define __pd_give
#define __pd_take
#define __pd_keep
/* NOLINTEND(bugprone-reserved-identifier) */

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
enum { PD_PLACE_UNK = -1, PD_PLACE_CPU, PD_PLACE_GPU, PD_PLACE_XPU, PD_PLACE_CUSTOM };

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
