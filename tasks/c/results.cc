// The C API's results.
#include <utility>

#include "c/boundary.h"

using namespace skiff;
using namespace skiff::tasks;

namespace {

void CopyCorners(const Quad& from, SkiffPoint* to) {
  for (const Point& corner : from) *to++ = {corner.x, corner.y};
}

SkiffLabel ToC(const Label& label) { return {label.id, label.score, label.name.c_str()}; }

template <typename T>
int CountOf(const SkiffResult* result, std::vector<T> SkiffResult::* part) {
  return result ? static_cast<int>((result->*part).size()) : 0;
}

template <typename T>
const T* ItemOf(const SkiffResult* result, std::vector<T> SkiffResult::* part, int index) {
  return index >= 0 && index < CountOf(result, part) ? &(result->*part)[index] : nullptr;
}

}  // namespace

SkiffResult::SkiffResult(OcrResult result) : native(std::move(result)) {
  const auto& kept = std::get<OcrResult>(native);
  text = kept.Text();
  rotation = kept.rotation;
  for (const TextLine& line : kept.lines) {
    lines.push_back({line.text.c_str(), line.score, {}, static_cast<int>(line.words.size())});
    CopyCorners(line.box, lines.back().box);
    std::vector<SkiffWord>& of_line = words.emplace_back();
    for (const Word& word : line.words) {
      of_line.push_back({word.text.c_str(), {}});
      CopyCorners(word.box, of_line.back().box);
    }
  }
}

SkiffResult::SkiffResult(TaskResult result) : native(std::move(result)) {
  const auto& kept = std::get<TaskResult>(native);
  if (kept.mask.defined()) mask = kept.mask.data<int32_t>();
  for (const Label& label : kept.labels) labels.push_back(ToC(label));
  box_labels.reserve(kept.boxes.size());  // The boxes point into it.
  for (const Box& box : kept.boxes) {
    box_labels.push_back(ToC(box.label));
    std::vector<SkiffPoint>& corners = box_corners.emplace_back();
    for (const Point& corner : box.corners) corners.push_back({corner.x, corner.y});
    boxes.push_back({&box_labels.back(), box.left, box.top, box.right, box.bottom,
                     corners.empty() ? nullptr : corners.data()});
    if (!box.mask.defined()) continue;
    boxes.back().mask = box.mask.data<uint8_t>();
    boxes.back().mask_height = static_cast<int>(box.mask.shape()[0]);
    boxes.back().mask_width = static_cast<int>(box.mask.shape()[1]);
  }
}

void SkiffResultDestroy(SkiffResult* result) { delete result; }
const char* SkiffResultText(const SkiffResult* result) {
  return result ? result->text.c_str() : "";
}
int SkiffResultRotation(const SkiffResult* result) { return result ? result->rotation : 0; }
const int32_t* SkiffResultMask(const SkiffResult* result) {
  return result ? result->mask : nullptr;
}
int SkiffResultLineCount(const SkiffResult* result) { return CountOf(result, &SkiffResult::lines); }
int SkiffResultLabelCount(const SkiffResult* result) {
  return CountOf(result, &SkiffResult::labels);
}
int SkiffResultBoxCount(const SkiffResult* result) { return CountOf(result, &SkiffResult::boxes); }

const SkiffLine* SkiffResultLine(const SkiffResult* result, int index) {
  return ItemOf(result, &SkiffResult::lines, index);
}

const SkiffWord* SkiffResultWord(const SkiffResult* result, int line, int index) {
  const std::vector<SkiffWord>* words = ItemOf(result, &SkiffResult::words, line);
  return words != nullptr && index >= 0 && index < std::ssize(*words) ? &(*words)[index] : nullptr;
}

const SkiffLabel* SkiffResultLabel(const SkiffResult* result, int index) {
  return ItemOf(result, &SkiffResult::labels, index);
}

const SkiffBox* SkiffResultBox(const SkiffResult* result, int index) {
  return ItemOf(result, &SkiffResult::boxes, index);
}

SkiffStatus SkiffDraw(const SkiffImage* picture, const SkiffResult* result, SkiffImage** drawn) {
  return Create(drawn, [&] {
    const Image& image = Required(picture, "picture").image;
    return std::visit([&](const auto& native) { return Draw(image, native); },
                      Required(result, "result").native);
  });
}
