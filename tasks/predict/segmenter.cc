// Brings a segmenter's classes or scores back to the picture's own size.
#include <algorithm>
#include <cmath>
#include <map>

#include "predict/decoder.h"
#include "preprocess/steps.h"

namespace skiff::tasks {
namespace {

// The part of one axis of the output that shows the picture. The output may be coarser than the
// image. No step of PaddleSeg crops, so that part is the whole picture.
struct Span {
  Span(const Axis& axis, int64_t extent, int picture_extent) {
    const double scale = static_cast<double>(extent) / axis.extent;
    first = std::min<int64_t>(std::llround(axis.first * scale), extent - 1);
    count = std::clamp<int64_t>(std::llround(axis.count * scale), 1, extent - first);
    step = 1 / (picture_extent / static_cast<double>(count));
  }

  // This is OpenCV's nearest neighbour.
  int64_t Nearest(int pixel) const {
    return first + std::min(static_cast<int64_t>(pixel * step), count - 1);
  }

  struct Neighbours {
    int64_t before;
    int64_t after;
    float share_of_after;
  };

  Neighbours Around(int pixel) const {
    const double position = std::max((pixel + 0.5) * step - 0.5, 0.0);
    const int64_t whole = std::min(static_cast<int64_t>(position), count - 1);
    return {first + whole, first + std::min(whole + 1, count - 1),
            static_cast<float>(position - static_cast<double>(whole))};
  }

  int64_t first;
  int64_t count;
  double step;
};

// The extents of one picture's output, and where the picture lies in it.
struct Planes {
  int64_t classes;
  int64_t height;
  int64_t width;
  Span across;
  Span down;
};

template <typename T>
void ResizeClasses(const T* classes, const Planes& planes, Tensor& mask) {
  std::vector<int64_t> columns(mask.shape()[1]);
  for (int x = 0; x < std::ssize(columns); ++x) columns[x] = planes.across.Nearest(x);
  auto* out = mask.data<int32_t>();
  for (int y = 0; y < mask.shape()[0]; ++y) {
    const T* row = classes + planes.down.Nearest(y) * planes.width;
    for (const int64_t column : columns) *out++ = static_cast<int32_t>(row[column]);
  }
}

// Resizes the scores bilinearly and then takes the best, as PaddleSeg does, one row at a time.
void ResizeScores(const float* scores, const Planes& planes, Tensor& mask) {
  const int64_t width = mask.shape()[1];
  std::vector<Span::Neighbours> columns(width);
  for (int x = 0; x < width; ++x) columns[x] = planes.across.Around(x);
  std::vector<float> row(planes.width);
  std::vector<float> best(width);
  for (int y = 0; y < mask.shape()[0]; ++y) {
    int32_t* out = mask.data<int32_t>() + y * width;
    const auto [above, below, share] = planes.down.Around(y);
    for (int32_t id = 0; id < planes.classes; ++id) {
      const float* upper = scores + (id * planes.height + above) * planes.width;
      const float* lower = scores + (id * planes.height + below) * planes.width;
      for (int64_t x = 0; x < planes.width; ++x) row[x] = upper[x] + (lower[x] - upper[x]) * share;
      for (int64_t x = 0; x < width; ++x) {
        const float left = row[columns[x].before];
        const float score = left + (row[columns[x].after] - left) * columns[x].share_of_after;
        if (id > 0 && !(score > best[x])) continue;
        best[x] = score;
        out[x] = id;
      }
    }
  }
}

std::vector<Label> SharesOf(const Tensor& mask) {
  std::map<int32_t, int64_t> counts;
  const auto* const end = mask.data<int32_t>() + mask.size();
  for (const auto* run = mask.data<int32_t>(); run != end;) {
    const int32_t* next = std::find_if(run, end, [&](int32_t id) { return id != *run; });
    counts[*run] += next - run;
    run = next;
  }
  std::vector<Label> labels;
  labels.reserve(counts.size());
  for (const auto& [id, count] : counts)
    labels.push_back({id, "", static_cast<float>(static_cast<double>(count) / mask.size())});
  std::ranges::stable_sort(labels, std::greater(), &Label::score);
  return labels;
}

// An unknown extent is -1.
bool IsSegmentation(DType dtype, const std::vector<int64_t>& shape) {
  if (dtype == DType::kFloat32) return shape.size() == 4 && shape[1] != 1;
  return (dtype == DType::kInt32 || dtype == DType::kInt64) &&
         (shape.size() == 3 || (shape.size() == 4 && std::abs(shape[1]) == 1));
}

TaskResult Decode(const Outputs& given) {
  const Tensor& output = given.batch[0];
  const std::vector<int64_t>& shape = output.shape();
  Check(IsSegmentation(output.dtype(), shape) && output.size() > 0,
        "a segmenter gives classes or scores for each pixel, but this model gave [{}]",
        fmt::join(shape, ", "));
  const int64_t height = shape[shape.size() - 2];
  const int64_t width = shape.back();
  const Planes planes = {shape[1],
                         height,
                         width,
                         {given.canvas.across, width, given.picture_width},
                         {given.canvas.down, height, given.picture_height}};
  TaskResult result;
  result.mask = Tensor(DType::kInt32, {given.picture_height, given.picture_width});
  if (output.dtype() == DType::kFloat32) {
    ResizeScores(given.PartOf<float>(output), planes, result.mask);
  } else if (output.dtype() == DType::kInt64) {
    ResizeClasses(given.PartOf<int64_t>(output), planes, result.mask);
  } else {
    ResizeClasses(given.PartOf<int32_t>(output), planes, result.mask);
  }
  result.labels = SharesOf(result.mask);
  return result;
}

}  // namespace

Decoder MakeSegmenter(const Setting& config, const std::vector<TensorInfo>& outputs) {
  ExpectOnly(config["Deploy"], {"transforms", "model", "params", "input_shape", "output_op",
                                "output_dtype", "label_list"});
  Check(!outputs.empty() && IsSegmentation(outputs[0].dtype, outputs[0].shape),
        "a segmenter gives each pixel's class, or its scores for two classes or more, but this "
        "model gives {}",
        Describe(outputs));
  return {TaskKind::kSegmenter, config["Deploy"]["label_list"].Texts(), Decoder::Parts::kByAxis,
          Decode};
}

}  // namespace skiff::tasks
