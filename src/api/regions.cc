#include "skiff/regions.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/integer.h"
#include "regions/sample.h"
#include "runtime/gpu_module.h"

namespace skiff {
namespace {

// Coordinates are 32-bit numbers in the kernels.
constexpr int64_t kMaxExtent = 1 << 28;

regions::Source SourceOf(const Region& region, const Tensor& batch) {
  const Tensor& picture = region.picture;
  const Ints& shape = picture.shape();
  Check(picture.dtype() == DType::kUInt8 && shape.size() == 3 && shape[2] == 3 &&
            picture.size() > 0 && std::max(shape[0], shape[1]) <= kMaxExtent,
        "a picture must be uint8 [height, width, 3], not {} {}", NameOf(picture.dtype()),
        ToString(shape));
  Check(picture.gpu() == batch.gpu(), "a picture is not on the same device as the batch");
  Check(std::ranges::all_of(region.to_picture, [](double x) { return std::abs(x) < 1e12; }),
        "a region's map is not finite");
  Check(std::min({region.left, region.top, region.width, region.height}) >= 0 &&
            int64_t{region.left} + region.width <= batch.shape()[3] &&
            int64_t{region.top} + region.height <= batch.shape()[2],
        "a region of {} by {} at ({}, {}) does not fit the batch {}", region.width, region.height,
        region.left, region.top, ToString(batch.shape()));
  return {picture.data<uint8_t>(),
          static_cast<int>(shape[1]),
          static_cast<int>(shape[0]),
          region.to_picture,
          region.left,
          region.top,
          region.width,
          region.height};
}

}  // namespace

void SampleRegions(const std::vector<Region>& regions, const Sampling& sampling, Tensor& batch,
                   void* stream) {
  const Ints& shape = batch.shape();
  Check(shape.size() == 4 && shape[0] == std::ssize(regions) && shape[1] == 3 &&
            std::max(shape[2], shape[3]) <= kMaxExtent,
        "a batch of {} regions cannot have the shape {}", regions.size(), ToString(shape));
  Check(std::ranges::all_of(sampling.channels, [](int c) { return c >= 0 && c < 3; }),
        "a picture's channels are 0, 1 and 2");
  std::vector<regions::Source> sources;
  sources.reserve(regions.size());
  for (const Region& region : regions) sources.push_back(SourceOf(region, batch));
  const regions::Batch images = {batch.data<float>(), static_cast<int>(shape[3]),
                                 static_cast<int>(shape[2])};
  if (batch.size() == 0) return;
  if (!batch.on_gpu()) return regions::SampleOnHost(sources, sampling, images);
  runtime::LoadGpuModule().Sample(batch.gpu(), sources, sampling, images, stream);
}

}  // namespace skiff
