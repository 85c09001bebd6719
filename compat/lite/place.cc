// Spells out a Place as Paddle-Lite does.
#include <array>

#include "lite/api/paddle_place.h"

namespace paddle::lite_api {

std::string Place::DebugString() const {
  constexpr std::array kTargets = {"unk",
                                   "host",
                                   "x86",
                                   "cuda",
                                   "arm",
                                   "opencl",
                                   "any",
                                   "fpga",
                                   "npu",
                                   "xpu",
                                   "bm",
                                   "mlu",
                                   "rknpu",
                                   "apu",
                                   "huawei_ascend_npu",
                                   "imagination_nna",
                                   "intel_fpga",
                                   "metal",
                                   "nnadapter"};
  constexpr std::array kPrecisions = {"unk",  "float",   "int8_t",  "int32_t", "any",   "float16",
                                      "bool", "int64_t", "int16_t", "uint8_t", "double"};
  constexpr std::array kLayouts = {"unk",          "NCHW",        "any",    "NHWC",
                                   "ImageDefault", "ImageFolder", "ImageNW"};
  return std::string(kTargets.at(static_cast<size_t>(target))) + "/" +
         kPrecisions.at(static_cast<size_t>(precision)) + "/" +
         kLayouts.at(static_cast<size_t>(layout));
}

}  // namespace paddle::lite_api
