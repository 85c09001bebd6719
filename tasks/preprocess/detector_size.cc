#include "preprocess/detector_size.h"

#include <algorithm>
#include <cmath>

namespace skiff::tasks {

Size DetectorSize::For(double width, double height) const {
  if (fixed && !keeps_ratio) return *fixed;
  if (fixed) {
    const double stretched = std::min<double>(width * fixed->height / height, kMaxSide);
    return {static_cast<int>(std::ceil(stretched / kStride)) * kStride, fixed->height};
  }
  const double scale = std::min(std::max(1.0, min_side / std::min(width, height)),
                                max_side / std::max(width, height));
  const auto side = [&](double extent) {
    return std::max(static_cast<int>(std::rint(std::floor(extent * scale) / kStride)), 1) * kStride;
  };
  return {side(width), side(height)};
}

DetectorSize ReadDetectorSize(const Setting& step, DetectorSize size) {
  ExpectOnly(step, {"image_shape", "keep_ratio", "resize_long", "limit_side_len", "limit_type",
                    "max_side_limit"});
  if (const std::vector<Setting> shape = step["image_shape"].Items(); !shape.empty()) {
    Check(shape.size() >= 2, "{} must be a height and a width", step["image_shape"].path());
    size.fixed = {shape.back().Side(), shape[shape.size() - 2].Side()};
    size.keeps_ratio = step["keep_ratio"].FlagOr(false);
  } else if (step["limit_side_len"] || step["resize_long"]) {
    const int limit = step[step["limit_side_len"] ? "limit_side_len" : "resize_long"].Side();
    const std::string type = step["limit_type"].TextOr(step["limit_side_len"] ? "min" : "max");
    Check(type == "min" || type == "max" || type == "resize_long",
          "{} is '{}', not min, max or resize_long", step["limit_type"].path(), type);
    if (type != "max") size.min_side = limit;
    size.max_side = type == "min" ? DetectorSize::kMaxSide : limit;
  }
  size.max_side = std::min(size.max_side, step["max_side_limit"].SideOr(size.max_side));
  return size;
}

}  // namespace skiff::tasks
