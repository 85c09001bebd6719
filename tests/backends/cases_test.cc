// The one list of cases, on each device.
#include <gtest/gtest.h>

#include <tuple>

#include "harness.h"
#include "needs.h"

namespace skiff::testing {
namespace {

class Kernels : public ::testing::TestWithParam<std::tuple<Device, size_t>> {
 public:
  static const std::vector<Case>& Cases() {
    static const std::vector<Case> cases = KernelCases();
    return cases;
  }
  static auto On(Device device) {
    return ::testing::Combine(::testing::Values(device),
                              ::testing::Range<size_t>(0, Cases().size()));
  }
  static std::string Name(const ::testing::TestParamInfo<ParamType>& info) {
    return Cases()[std::get<1>(info.param)].name;
  }
};

TEST_P(Kernels, MatchTheReference) {
  const auto [device, index] = GetParam();
  if (device == Device::kCuda) {
    SKIFF_NEEDS("cuda");
  }
  if (device == Device::kOpenCl) {
    SKIFF_NEEDS("opencl");
  }
  ExpectRightResults(Cases()[index], {{.device = device},
                                      {.device = device, .precision = Precision::kHalf},
                                      {.device = device, .threads = 1, .optimize = false}});
  if (device == Device::kCpu) ExpectRightResults(Cases()[index], {{.precision = Precision::kBf16}});
}

INSTANTIATE_TEST_SUITE_P(Cpu, Kernels, Kernels::On(Device::kCpu), Kernels::Name);
INSTANTIATE_TEST_SUITE_P(Gpu, Kernels, Kernels::On(Device::kCuda), Kernels::Name);
INSTANTIATE_TEST_SUITE_P(OpenCl, Kernels, Kernels::On(Device::kOpenCl), Kernels::Name);

}  // namespace
}  // namespace skiff::testing
