// Paddle-Lite's devices, element types and layouts. Valid as C++11.
#pragma once

#include <cstdint>
#include <string>

#ifndef _WIN32
#define LITE_API __attribute__((visibility("default")))
#elif defined(SKIFF_BUILDING)
#define LITE_API __declspec(dllexport)
#else
#define LITE_API
#endif

#define TARGET(name) paddle::lite_api::TargetType::name
#define PRECISION(name) paddle::lite_api::PrecisionType::name
#define DATALAYOUT(name) paddle::lite_api::DataLayoutType::name

namespace paddle {
namespace lite_api {

// clang-format off
enum class TargetType {
  kUnk, kHost, kX86, kCUDA, kARM, kOpenCL, kAny, kFPGA, kNPU, kXPU, kBM, kMLU, kRKNPU, kAPU,
  kHuaweiAscendNPU, kImaginationNNA, kIntelFPGA, kMetal, kNNAdapter,
};
enum class PrecisionType {
  kUnk, kFloat, kInt8, kInt32, kAny, kFP16, kBool, kInt64, kInt16, kUInt8, kFP64,
};
enum class DataLayoutType { kUnk, kNCHW, kAny, kNHWC, kImageDefault, kImageFolder, kImageNW };
enum PowerMode {
  LITE_POWER_HIGH, LITE_POWER_LOW, LITE_POWER_FULL, LITE_POWER_NO_BIND, LITE_POWER_RAND_HIGH,
  LITE_POWER_RAND_LOW,
};
// clang-format on
enum CLTuneMode { CL_TUNE_NONE, CL_TUNE_RAPID, CL_TUNE_NORMAL, CL_TUNE_EXHAUSTIVE };
enum CLPrecisionType { CL_PRECISION_AUTO, CL_PRECISION_FP32, CL_PRECISION_FP16 };
enum class LiteModelType { kProtobuf, kNaiveBuffer };

constexpr PrecisionType PrecisionOf(const float*) { return PrecisionType::kFloat; }
constexpr PrecisionType PrecisionOf(const double*) { return PrecisionType::kFP64; }
constexpr PrecisionType PrecisionOf(const int64_t*) { return PrecisionType::kInt64; }
constexpr PrecisionType PrecisionOf(const int32_t*) { return PrecisionType::kInt32; }
constexpr PrecisionType PrecisionOf(const int8_t*) { return PrecisionType::kInt8; }
constexpr PrecisionType PrecisionOf(const uint8_t*) { return PrecisionType::kUInt8; }
constexpr PrecisionType PrecisionOf(const bool*) { return PrecisionType::kBool; }

struct LITE_API Place {
  // NOLINTNEXTLINE(google-explicit-constructor): lists of places hold bare targets.
  Place(TargetType target = TargetType::kUnk, PrecisionType precision = PrecisionType::kFloat,
        DataLayoutType layout = DataLayoutType::kNCHW, int16_t device = 0)
      : target(target), precision(precision), layout(layout), device(device) {}

  // Returns text such as "arm/float/NCHW".
  std::string DebugString() const;

  TargetType target;
  PrecisionType precision;
  DataLayoutType layout;
  int16_t device;
};

}  // namespace lite_api
}  // namespace paddle
