// The shapes of images and windows, and the order of a convolution's weights.
#include "backends/cpu/ops/image.h"

#include <array>

#include "backends/cpu/host.h"

namespace skiff::cpu {

ImageShape::ImageShape(const Ints& shape)
    : batch(shape[0]),
      depth(shape.size() > 4 ? shape.end()[-4] : 1),
      height(shape.size() > 3 ? shape.end()[-3] : 1),
      width(shape.end()[-2]),
      channels(shape.back()) {}

Slides::Slides(const ir::Window& window, const ir::Bindings& bind) {
  const std::array<Slide*, 3> innermost_first = {&x, &y, &z};
  for (size_t i = 0; i < window.size.size(); ++i) {
    *innermost_first.at(window.size.size() - 1 - i) = {
        window.size[i], window.stride[i], window.dilation[i], bind(window.pad_before[i])};
  }
}

std::string WindowName(const ir::Window& window) {
  std::string name;
  for (int64_t size : window.size) name += (name.empty() ? "" : "x") + std::to_string(size);
  const int64_t stride = std::ranges::max(window.stride);
  return stride == 1 ? name : Format("{}/{}", name, stride);
}

Tensor TapsBeforeChannels(const Tensor& weights) {
  const Ints& shape = weights.shape();
  const int64_t channels = shape[1];
  const int64_t taps = Volume(std::span(shape).subspan(2));
  if (taps == 1 || channels == 1) return weights.Reshaped({shape[0], taps, channels});
  Tensor result(DType::kFloat32, {shape[0], taps, channels});
  for (int64_t at = 0; at < weights.size(); at += taps * channels) {
    Kernels().transpose(
        {weights.data<float>() + at, taps, result.data<float>() + at, channels, channels, taps});
  }
  return result;
}

}  // namespace skiff::cpu
