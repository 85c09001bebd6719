#include "predict/instances.h"

#include <algorithm>
#include <cmath>

namespace skiff::tasks {
namespace {

// Returns where a mask holds each of the picture's pixels from `first` up to `end`.
std::vector<int64_t> Positions(float first, float end, int64_t extent, const Axis& axis,
                               bool is_direct) {
  std::vector<int64_t> positions;
  for (auto pixel = static_cast<int>(first); static_cast<float>(pixel) < end; ++pixel) {
    const double in_image = (pixel + 0.5 - axis.origin) / axis.step;
    const double position =
        is_direct ? pixel : in_image / axis.extent * static_cast<double>(extent);
    positions.push_back(
        static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(extent - 1))));
  }
  return positions;
}

template <typename T>
void Gather(const Tensor& masks, int64_t object, const std::vector<int64_t>& rows,
            const std::vector<int64_t>& columns, uint8_t* out) {
  for (const int64_t y : rows) {
    const T* row =
        static_cast<const T*>(masks.raw()) + (object * masks.shape()[1] + y) * masks.shape()[2];
    for (const int64_t x : columns) *out++ = static_cast<float>(row[x]) > 0.5F ? 1 : 0;
  }
}

}  // namespace

bool CanHoldMasks(const TensorInfo& output) {
  using enum DType;
  const DType type = output.dtype;
  return output.shape.size() == 3 &&
         (type == kFloat32 || type == kInt32 || type == kUInt8 || type == kBool);
}

Tensor MaskInBox(const Outputs& given, const Tensor& masks, int64_t object, const Box& box) {
  const std::vector<int64_t>& shape = masks.shape();
  Check(shape.size() == 3 && object < shape[0] && masks.size() > 0,
        "the model gave no mask for its object {}, but the shape [{}]", object,
        fmt::join(shape, ", "));
  // Most models work out the picture's size from the scale, and may be out by a pixel. The others'
  // masks cover the image.
  const bool is_direct = std::abs(shape[1] - given.picture_height) <= 1 &&
                         std::abs(shape[2] - given.picture_width) <= 1;
  const auto rows = Positions(box.top, box.bottom, shape[1], given.canvas.down, is_direct);
  const auto columns = Positions(box.left, box.right, shape[2], given.canvas.across, is_direct);
  Tensor mask(DType::kUInt8, {std::ssize(rows), std::ssize(columns)});
  const auto gather = masks.dtype() == DType::kFloat32 ? Gather<float>
                      : masks.dtype() == DType::kInt32 ? Gather<int32_t>
                                                       : Gather<uint8_t>;
  gather(masks, object, rows, columns, mask.data<uint8_t>());
  return mask;
}

Box BoxAroundMask(const Outputs& given, const Tensor& masks, int64_t object) {
  const auto width = static_cast<float>(given.picture_width);
  const auto height = static_cast<float>(given.picture_height);
  const Tensor mask = MaskInBox(given, masks, object, {{}, 0, 0, width, height});
  Box box = {{}, width, height, 0, 0};
  const auto* pixel = mask.data<uint8_t>();
  for (int64_t y = 0; y < mask.shape()[0]; ++y) {
    for (int64_t x = 0; x < mask.shape()[1]; ++x) {
      if (*pixel++ == 0) continue;
      box.left = std::min(box.left, static_cast<float>(x));
      box.top = std::min(box.top, static_cast<float>(y));
      box.right = std::max(box.right, static_cast<float>(x + 1));
      box.bottom = static_cast<float>(y + 1);
    }
  }
  return box;
}

}  // namespace skiff::tasks
