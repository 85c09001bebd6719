// Tells from a detector's declared outputs how to read them, and makes its boxes fit the picture.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "predict/decoder.h"
#include "predict/heads.h"
#include "predict/instances.h"
#include "preprocess/steps.h"

namespace skiff::tasks {
namespace {

struct Detection {
  Box box;
  int64_t object = 0;               // The number of its mask.
  std::array<float, 2> order = {};  // Its place in reading order, if the model gives one.
};

using Finder = std::function<std::vector<Detection>(const Outputs&)>;

bool Is(const TensorInfo& output, DType dtype, size_t rank) {
  return output.dtype == dtype && output.shape.size() == rank;
}

// Returns the position of the first output that passes a test, or -1.
template <typename Test>
int Find(const std::vector<TensorInfo>& outputs, Test test) {
  const auto found = std::ranges::find_if(outputs, test);
  return found == outputs.end() ? -1 : static_cast<int>(found - outputs.begin());
}

int Find(const std::vector<TensorInfo>& outputs, DType dtype, size_t rank) {
  return Find(outputs, [&](const TensorInfo& output) { return Is(output, dtype, rank); });
}

// A row is a class, a score, and then two corners, two corners and a place in reading order, or
// four corners.
bool IsRowLength(int64_t length) { return (length >= 6 && length <= 8) || length == 10; }

Detection DetectionOf(std::span<const float> row, int64_t object) {
  Detection found = {{{static_cast<int>(row[0]), "", row[1]}, row[2], row[3], row[4], row[5]},
                     object};
  if (row.size() == 7) found.order = {row[6], 0};
  if (row.size() == 8) found.order = {row[6], -row[7]};
  for (size_t i = 2; row.size() == 10 && i < 10; i += 2)
    found.box.corners.push_back({row[i], row[i + 1]});
  return found;
}

// The rows of a batch follow one another, and the second output, if there is one, counts them.
std::pair<int64_t, int64_t> RowsOfPicture(const Outputs& given) {
  const int64_t rows = given.batch[0].shape()[0];
  if (given.count == 1) return {0, rows};
  const Tensor& output = given.batch.at(1);
  const std::span counts(output.data<int32_t>(), output.size());
  Check(std::ssize(counts) == given.count && std::ranges::min(counts) >= 0 &&
            std::accumulate(counts.begin(), counts.end(), int64_t{0}) <= rows,
        "the model does not count the boxes of each of its {} images", given.count);
  const int64_t first = std::accumulate(counts.begin(), counts.begin() + given.index, int64_t{0});
  return {first, first + counts[given.index]};
}

std::vector<Detection> ReadRows(const Outputs& given, float threshold, bool is_relative) {
  const Tensor& table = given.batch[0];
  // Paddle 1 stands a lone -1 in for an empty table.
  if (table.size() <= 1) return {};
  const int64_t length = table.shape().back();
  Check(table.shape().size() == 2 && IsRowLength(length), "the model gave boxes of the shape [{}]",
        fmt::join(table.shape(), ", "));
  std::vector<Detection> found;
  const auto [first, end] = RowsOfPicture(given);
  for (int64_t object = first; object < end; ++object) {
    const std::span row(table.data<float>() + object * length, length);
    if (!(row[1] > threshold && row[0] >= 0 && row[0] < 1e9F) ||
        std::ranges::any_of(row, [](float value) { return std::isnan(value); }))
      continue;
    Box& box = found.emplace_back(DetectionOf(row, object)).box;
    if (!is_relative) continue;
    for (float* x : {&box.left, &box.right}) *x *= static_cast<float>(given.picture_width);
    for (float* y : {&box.top, &box.bottom}) *y *= static_cast<float>(given.picture_height);
  }
  return found;
}

// SOLOv2 gives classes, scores and masks, but no boxes.
std::vector<Detection> ReadMasks(const Outputs& given, const Tensor& classes, const Tensor& scores,
                                 const Tensor& masks, float threshold) {
  std::vector<Detection> found;
  for (int64_t object = 0; object < std::min(classes.size(), scores.size()); ++object) {
    const Label label = {static_cast<int>(classes.data<int64_t>()[object]), "",
                         scores.data<float>()[object]};
    if (!(label.score > threshold) || label.id < 0) continue;
    found.push_back({BoxAroundMask(given, masks, object), object});
    found.back().box.label = label;
  }
  return found;
}

std::vector<Detection> Unordered(std::vector<Box> boxes) {
  std::vector<Detection> found;
  found.reserve(boxes.size());
  for (Box& box : boxes) found.push_back({std::move(box)});
  return found;
}

Suppression SuppressionOf(const Setting& nms, float threshold) {
  // The score threshold that counts is the one for the results.
  ExpectOnly(nms, {"name", "nms_threshold", "nms_top_k", "keep_top_k", "score_threshold"});
  Check(nms["name"].TextOr("MultiClassNMS") == "MultiClassNMS", "{} is not MultiClassNMS",
        nms["name"].path());
  const auto limit = [](int count) { return count < 0 ? std::numeric_limits<int>::max() : count; };
  return {threshold, static_cast<float>(nms["nms_threshold"].NumberOr(0.5)),
          limit(nms["nms_top_k"].IntegerOr(1000)), limit(nms["keep_top_k"].IntegerOr(100))};
}

// Returns nothing if the outputs are not those of a head.
Finder HeadFinder(const Setting& config, const std::vector<TensorInfo>& inputs,
                  const std::vector<TensorInfo>& outputs, float threshold) {
  if (Find(outputs, [](const TensorInfo& output) { return !Is(output, DType::kFloat32, 3); }) >= 0)
    return {};
  std::vector<int> strides;
  for (const Setting& stride : config["fpn_stride"].Items()) {
    strides.push_back(stride.Integer());
    Check(strides.back() > 0, "{} is not positive", stride.path());
  }
  const Suppression suppression = SuppressionOf(config["NMS"], threshold);
  if (outputs.size() > 2 && outputs.size() == 2 * strides.size())
    return
        [=](const Outputs& given) { return Unordered(DecodePyramid(given, strides, suppression)); };
  if (outputs.size() != 2 || outputs[0].shape[2] != 4) return {};
  if (config["arch"].TextOr("") == "DETR") {
    const int64_t labels = std::ssize(config["label_list"].Items());
    return [=](const Outputs& given) { return Unordered(DecodeQueries(given, labels, threshold)); };
  }
  const bool is_scaled =
      Find(inputs, [](const TensorInfo& input) { return input.name == "scale_factor"; }) >= 0;
  return [=](const Outputs& given) {
    return Unordered(DecodeCandidates(given, is_scaled, suppression));
  };
}

// Returns false if nothing of the box is left.
bool Clip(Box& box, float width, float height) {
  for (Point& corner : box.corners)
    corner = {std::clamp(corner.x, 0.0F, width), std::clamp(corner.y, 0.0F, height)};
  if (!box.corners.empty()) {
    const auto [left, right] = std::ranges::minmax(box.corners, {}, &Point::x);
    const auto [top, bottom] = std::ranges::minmax(box.corners, {}, &Point::y);
    box = {box.label, left.x, top.y, right.x, bottom.y, box.corners};
  }
  box.left = std::max(box.left, 0.0F);
  box.top = std::max(box.top, 0.0F);
  box.right = std::min(box.right, width);
  box.bottom = std::min(box.bottom, height);
  return box.right > box.left && box.bottom > box.top;
}

struct Selection {
  int top_k;
  int masks;        // The position of that output, or -1.
  int image_class;  // PaddleX drops a box of this class that is nearly the page, if others remain.
};

TaskResult Select(std::vector<Detection> found, const Outputs& given, const Selection& selection) {
  const auto width = static_cast<float>(given.picture_width);
  const auto height = static_cast<float>(given.picture_height);
  std::vector<Detection> kept;
  for (Detection& detection : found) {
    if (Clip(detection.box, width, height)) kept.push_back(std::move(detection));
  }
  const auto is_the_page = [&](const Detection& detection) {
    const Box& box = detection.box;
    return box.label.id == selection.image_class &&
           (box.right - box.left) * (box.bottom - box.top) >
               (width > height ? 0.82F : 0.93F) * width * height;
  };
  if (!std::ranges::all_of(kept, is_the_page)) std::erase_if(kept, is_the_page);

  std::ranges::stable_sort(kept, std::greater(),
                           [](const Detection& one) { return one.box.label.score; });
  kept.resize(std::min<size_t>(kept.size(), selection.top_k));
  std::ranges::stable_sort(kept, {}, &Detection::order);
  TaskResult result;
  for (Detection& detection : kept) {
    Box& box = result.boxes.emplace_back(std::move(detection.box));
    if (selection.masks >= 0)
      box.mask = MaskInBox(given, given.batch[selection.masks], detection.object, box);
  }
  return result;
}

}  // namespace

Decoder MakeDetector(const Setting& config, const std::vector<TensorInfo>& inputs,
                     const std::vector<TensorInfo>& outputs, const TaskOptions& options) {
  ExpectOnly(config,
             {"Preprocess", "label_list", "draw_threshold", "arch", "mask", "NMS", "fpn_stride",
              // These have no bearing on the result.
              "Global", "Hpi", "mode", "metric", "use_dynamic_shape", "min_subgraph_size",
              "export_onnx", "export_eb", "use_python_inference", "with_background"});
  Decoder decoder;
  decoder.kind = TaskKind::kDetector;
  decoder.labels = config["label_list"].Texts();
  const float threshold = options.threshold.value_or(config["draw_threshold"].NumberOr(0.5));
  Selection selection = {options.top_k.value_or(std::numeric_limits<int>::max()), -1, -1};
  if (const auto image = std::ranges::find(decoder.labels, "image");
      IsForPaddleX(config) && image != decoder.labels.end())
    selection.image_class = static_cast<int>(image - decoder.labels.begin());

  const std::string arch = config["arch"].TextOr("");
  const int masks = Find(outputs, CanHoldMasks);
  const int classes = Find(outputs, DType::kInt64, 1);
  const int scores = Find(outputs, DType::kFloat32, 1);
  Finder find;
  if (Find(outputs, DType::kFloat32, 2) == 0 && outputs.size() <= 3 &&
      (outputs[0].shape[1] < 0 || IsRowLength(outputs[0].shape[1]))) {
    const bool is_relative =
        SuiteOf(config) == Suite::kOldDetection && (arch == "SSD" || arch == "Face");
    find = [=](const Outputs& given) { return ReadRows(given, threshold, is_relative); };
    selection.masks = masks;
    // Masks have the size of one picture, and a fixed count of rows is that of one image.
    const bool is_counted = outputs.size() == 2 && Is(outputs[1], DType::kInt32, 1) &&
                            outputs[0].shape[0] < 0 && outputs[1].shape[0] < 0;
    decoder.parts = is_counted ? Decoder::Parts::kCounted : Decoder::Parts::kUnknown;
  } else if (arch == "SOLOv2" && std::min({masks, classes, scores}) >= 0) {
    find = [=](const Outputs& given) {
      return ReadMasks(given, given.batch[classes], given.batch[scores], given.batch[masks],
                       threshold);
    };
    selection.masks = masks;
    decoder.parts = Decoder::Parts::kUnknown;
  } else {
    find = HeadFinder(config, inputs, outputs, threshold);
  }
  Check(static_cast<bool>(find), "Skiff cannot find boxes in the outputs of this {} model: {}",
        arch, Describe(outputs));
  decoder.decode = [find, selection](const Outputs& given) {
    return Select(find(given), given, selection);
  };
  return decoder;
}

}  // namespace skiff::tasks
