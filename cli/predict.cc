// The `skiff predict` command, which prints the labels, boxes or mask of each picture.
#include <algorithm>
#include <optional>

#include "page_printer.h"
#include "picture_folder.h"
#include "text.h"

namespace skiff::cli {
namespace {

// Lists a mask row after row, as pairs of a value and how often it repeats.
template <typename T>
std::string MaskJson(const Tensor& mask) {
  std::vector<int64_t> runs;
  const T* end = mask.data<T>() + mask.size();
  for (const T* start = mask.data<T>(); start != end; start += runs.back()) {
    runs.push_back(*start);
    runs.push_back(std::find_if(start, end, [&](T value) { return value != *start; }) - start);
  }
  return fmt::format(R"("mask": {{"width": {}, "height": {}, "runs": [{}]}})", mask.shape()[1],
                     mask.shape()[0], fmt::join(runs, ","));
}

std::string LabelMembers(const Label& label) {
  return fmt::format(R"("id": {}, "label": {}, "score": {})", label.id, JsonString(label.name),
                     JsonNumber(label.score, 6));
}

std::string BoxJson(const Box& box) {
  std::string json = LabelMembers(box.label) + R"(, "box": )" +
                     JsonList(std::array{box.left, box.top, box.right, box.bottom},
                              [](float side) { return JsonNumber(side, 2); });
  if (!box.corners.empty()) json += R"(, "corners": )" + JsonPoints(box.corners);
  if (box.mask.defined()) json += ", " + MaskJson<uint8_t>(box.mask);
  return '{' + json + '}';
}

std::string AsJson(const TaskResult& result) {
  if (result.kind == TaskKind::kDetector) return R"("boxes": )" + JsonList(result.boxes, BoxJson);
  const std::string labels =
      JsonList(result.labels, [](const Label& label) { return '{' + LabelMembers(label) + '}'; });
  return R"("labels": )" + labels +
         (result.mask.defined() ? ", " + MaskJson<int32_t>(result.mask) : "");
}

std::string AsText(const TaskResult& result) {
  std::string text;
  for (const Label& label : result.labels) {
    text += result.kind == TaskKind::kSegmenter ? fmt::format("{:6.2f}%", 100 * label.score)
                                                : fmt::format("{:.4f}", label.score);
    text += "  " + Printable(label.name) + '\n';
  }
  for (const Box& box : result.boxes) {
    text += fmt::format("{:.4f}  {:6.1f} {:6.1f} {:6.1f} {:6.1f}  {}\n", box.label.score, box.left,
                        box.top, box.right, box.bottom, Printable(box.label.name));
  }
  return text;
}

}  // namespace

bool Predict(const PredictArguments& arguments) {
  const std::vector<Input> inputs = InputsOf(arguments);
  const Task task(arguments.model, arguments.options);
  const bool is_segmenter = task.kind() == TaskKind::kSegmenter;
  if (!is_segmenter && !arguments.mask_folder.empty()) {
    Refuse("--masks is for segmenters, and this model is not one");
  }
  const std::string& mask_folder =
      arguments.mask_folder.empty() ? arguments.draw_folder : arguments.mask_folder;
  std::optional<PictureFolder> drawings;
  std::optional<PictureFolder> masks;
  if (!arguments.draw_folder.empty())
    drawings.emplace(arguments.draw_folder, ".predict.png", inputs);
  if (is_segmenter && !mask_folder.empty()) masks.emplace(mask_folder, ".mask.png", inputs);
  PagePrinter printer(arguments);
  const auto deliver = [&](const Page& page, const TaskResult& result) {
    if (!page.error.empty()) return printer.ReportFailure(page);
    std::string printed = arguments.json ? AsJson(result) : AsText(result);
    if (drawings) {
      const std::string path = drawings->Write(page, Draw(page.image, result).ToPng());
      if (arguments.json) printed += R"(, "drawing": )" + JsonString(path);
    }
    if (masks) {
      const std::string path = masks->Write(page, MaskToPng(result.mask));
      printed += arguments.json ? R"(, "mask_file": )" + JsonString(path)
                                : "mask: " + Printable(path) + '\n';
    }
    printer.Print(page, printed);
  };
  const auto is_output = [&](const std::filesystem::path& file) {
    return (drawings && drawings->HasWritten(file)) || (masks && masks->HasWritten(file));
  };
  task.Predict(inputs, deliver, {.documents = arguments.documents, .should_skip = is_output});
  return printer.all_succeeded();
}

}  // namespace skiff::cli
