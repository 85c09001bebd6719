// Draws the results of Ocr and of Task.
#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>
#include <ranges>

#include "errors.h"
#include "image/painter.h"
#include "skiff/ocr.h"
#include "skiff/task.h"

namespace skiff {
namespace tasks {
namespace {

constexpr Colour kInk = {24, 24, 24};
constexpr float kMaskOpacity = 0.5F;

// Returns a copy of the picture, which goes on in white to the right up to `width`.
Painter PainterOn(const Image& picture, int64_t width) {
  Check(picture.width() > 0, "the picture is empty");
  Check(width <= INT_MAX, "the picture is too wide to draw on");
  Image copy(static_cast<int>(width), picture.height());
  std::memset(copy.data(), 255, copy.tensor().bytes());
  for (int64_t y = 0; y < picture.height(); ++y) {
    std::memcpy(copy.data() + y * width * 3, picture.data() + y * picture.width() * 3,
                size_t{3} * picture.width());
  }
  return Painter(copy);
}

// Marks grow with the picture, so that they show when all of it is on a screen.
float ThicknessFor(const Image& picture) {
  return std::max(1.0F, std::max(picture.width(), picture.height()) / 900.0F);
}

float LabelHeightFor(const Image& picture) {
  return std::round(std::max(15.0F, std::max(picture.width(), picture.height()) / 50.0F));
}

void DrawClasses(const Tensor& mask, Painter& painter) {
  const int width = painter.image().width();
  const int height = painter.image().height();
  Check(!mask.on_gpu() && mask.shape() == std::vector<int64_t>{height, width},
        "the mask must be in host memory, and of the picture's size");
  const auto* classes = mask.data<int32_t>();
  int32_t last = 0;
  Colour colour = ColourOf(last);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x, ++classes) {
      if (*classes != last) colour = ColourOf(last = *classes);
      painter.Tint(x, y, colour, kMaskOpacity);
    }
  }
}

void DrawInstance(const Box& box, Painter& painter) {
  Check(!box.mask.on_gpu() && box.mask.shape().size() == 2 && box.left >= 0 && box.top >= 0 &&
            box.left <= painter.image().width() && box.top <= painter.image().height(),
        "a box's mask must be a matrix in host memory, and lie within the picture");
  const Colour colour = ColourOf(box.label.id);
  const auto* is_object = box.mask.data<uint8_t>();
  for (int y = 0; y < box.mask.shape()[0]; ++y) {
    for (int x = 0; x < box.mask.shape()[1]; ++x) {
      if (*is_object++ == 0) continue;
      painter.Tint(static_cast<int>(box.left) + x, static_cast<int>(box.top) + y, colour,
                   kMaskOpacity);
    }
  }
}

void DrawBoxes(const std::vector<Box>& boxes, Painter& painter) {
  const float thickness = 2 * ThicknessFor(painter.image());
  const float label_height = LabelHeightFor(painter.image());
  for (const Box& box : boxes) {
    const Contour upright = {
        {box.left, box.top}, {box.right, box.top}, {box.right, box.bottom}, {box.left, box.bottom}};
    const Contour& corners = box.corners.empty() ? upright : box.corners;
    if (box.mask.defined()) {
      DrawInstance(box, painter);
    } else {
      painter.Fill(corners, ColourOf(box.label.id), 0.08F);
    }
    painter.Outline(corners, thickness, ColourOf(box.label.id));
  }
  // The best box's label comes last, so that nothing covers it.
  for (const Box& box : boxes | std::views::reverse) {
    const Point corner = box.corners.empty() ? Point{box.left, box.top}
                                             : std::ranges::min(box.corners, {}, &Point::y);
    painter.Label(fmt::format("{} {:.2f}", box.label.name, box.label.score),
                  {corner.x - thickness / 2, corner.y - label_height}, label_height,
                  ColourOf(box.label.id));
  }
}

void DrawLegend(const TaskResult& result, Painter& painter) {
  const float height = LabelHeightFor(painter.image());
  float top = 0;
  for (const Label& label : result.labels) {
    if (top > 0 && top + height > painter.image().height()) return;
    const std::string text = result.kind == TaskKind::kSegmenter
                                 ? fmt::format("{} {:.1f}%", label.name, 100 * label.score)
                                 : fmt::format("{} {:.2f}", label.name, label.score);
    painter.Label(text, {0, top}, height, ColourOf(label.id));
    top += height;
  }
}

}  // namespace
}  // namespace tasks

Image Draw(const Image& page, const OcrResult& result) {
  tasks::Painter painter = tasks::PainterOn(page, int64_t{2} * page.width());
  const float thickness = tasks::ThicknessFor(page);
  for (int y = 0; y < page.height(); ++y) painter.Tint(page.width(), y, tasks::kInk, 0.3F);
  int index = 0;
  for (const TextLine& line : result.lines) {
    const tasks::Colour colour = tasks::ColourOf(index++);
    painter.Fill(line.box, colour, 0.2F);
    painter.Outline(line.box, thickness, colour);
    for (const Word& word : line.words) painter.Outline(word.box, thickness / 2, colour);
    Quad beside = line.box;
    for (Point& corner : beside) corner.x += page.width();
    painter.Fill(beside, colour, 0.12F);
    painter.Text(line.text, beside, tasks::kInk);
  }
  return painter.image();
}

Image Draw(const Image& picture, const TaskResult& result) {
  tasks::Painter painter = tasks::PainterOn(picture, picture.width());
  if (result.mask.defined()) tasks::DrawClasses(result.mask, painter);
  tasks::DrawBoxes(result.boxes, painter);
  tasks::DrawLegend(result, painter);
  return painter.image();
}

}  // namespace skiff
