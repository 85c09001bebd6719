#include "predict/feeds.h"

#include <algorithm>
#include <vector>

namespace skiff::tasks {
namespace {

// The longer forms, `im_size` and `im_info` are those of PaddleDetection before 2.0.
std::vector<double> ValuesOf(const TensorInfo& input, const Image& picture, const Canvas& canvas) {
  const int64_t length = input.shape.empty() ? 0 : input.shape.back();
  const Axis& x = canvas.across;
  const Axis& y = canvas.down;
  const double width = picture.width();
  const double height = picture.height();
  if (input.name == "im_shape" && length == 2) return {1.0 * y.resized, 1.0 * x.resized};
  if (input.name == "im_shape" && length == 3) return {height, width, 1};
  if (input.name == "scale_factor" && length == 2) return {y.scale, x.scale};
  if (input.name == "scale_factor" && length == 4) return {x.scale, y.scale, x.scale, y.scale};
  if (input.name == "im_size" && length == 2) return {height, width};
  if (input.name == "im_info" && length == 3) return {1.0 * y.extent, 1.0 * x.extent, x.scale};
  return {};
}

template <typename T>
Tensor Row(const std::vector<double>& values) {
  Tensor row(DTypeOf<T>(), {1, std::ssize(values)});
  std::ranges::transform(values, row.data<T>(), [](double value) { return static_cast<T>(value); });
  return row;
}

}  // namespace

Tensor SizeInput(const TensorInfo& input, const Image& picture, const Canvas& canvas) {
  const std::vector<double> values = ValuesOf(input, picture, canvas);
  if (values.empty()) return {};
  if (input.dtype == DType::kFloat32) return Row<float>(values);
  return input.dtype == DType::kInt32 ? Row<int32_t>(values) : Tensor();
}

}  // namespace skiff::tasks
