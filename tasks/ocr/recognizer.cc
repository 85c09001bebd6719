#include "ocr/recognizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ocr/characters.h"
#include "ocr/ctc.h"
#include "ocr/geometry.h"
#include "preprocess/steps.h"

namespace skiff::tasks {
namespace {

// A longer line is squeezed, since the time of attention grows with the square of the width.
constexpr int kMaxWidth = 1 << 14;

// The last one resizes.
std::vector<Step> StepsFor(const LoadedModel& loaded) {
  if (loaded.model.outputs()[0].shape.size() != 3)
    loaded.Refuse("its output is not a sequence of scores");
  loaded.ExpectPostProcess("CTCLabelDecode");
  const int64_t declared = loaded.model.inputs()[0].shape[2];
  return loaded.Steps(
      fmt::format("[DecodeImage: {{img_mode: BGR}}, RecResizeImg: {{image_shape: [3, {}, 320]}}]",
                  declared > 0 ? declared : 48));
}

int LineHeightOf(const LoadedModel& loaded) {
  const int height = LineSizeOf(StepsFor(loaded).back().settings).height;
  if (height < 8 || height > 256) loaded.Refuse(fmt::format("its lines are {} high", height));
  return height;
}

// Only lines of one width can share a batch, and padding would both waste work and reach the text
// through the model's attention. So a line is stretched to the nearest of four widths in each
// octave. That changes its proportions by at most an eighth, as the height of its box does anyway.
int ImageWidthOf(const Quad& box, int height) {
  constexpr int kLeastStep = 16;
  const float own = std::clamp<float>(WidthOf(box) * static_cast<float>(height) / HeightOf(box),
                                      kLeastStep, kMaxWidth);
  const int step =
      std::max(static_cast<int>(std::bit_floor(static_cast<unsigned>(own))) / 4, kLeastStep);
  return static_cast<int>(std::lround(own / static_cast<float>(step))) * step;
}

}  // namespace

Recognizer::Recognizer(const LoadedModel& loaded, const std::filesystem::path& keys,
                       std::shared_ptr<Slots> slots)
    : height_(LineHeightOf(loaded)),
      model_(loaded.model, 0, loaded.RecipeOf(StepsFor(loaded)).Arithmetic(), std::move(slots),
             PolicyForLines(loaded.model)),
      characters_(CharactersOf(loaded, keys, CountClasses(model_, 2 * height_, height_))) {}

std::vector<TextLine> Recognizer::Read(const Call& call, const Tensor& picture,
                                       std::span<const Quad> boxes, bool with_words) const {
  std::vector<ImageRequest> requests(boxes.size());
  std::vector<Steps> steps(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    const int width = ImageWidthOf(boxes[i], height_);
    ImageRequest& request = requests[i];
    request.region = {picture, MapOnto(boxes[i], width, height_), 0, 0, width, height_};
    request.width = width;
    request.height = height_;
    request.take = [this, &line = steps[i]](const std::vector<Tensor>& outputs, int index,
                                            int count) {
      Check(
          outputs[0].shape()[0] == count && *outputs[2].data<int64_t>() == std::ssize(characters_),
          "the recogniser does not give a sequence of characters for each line");
      const int64_t length = outputs[0].shape()[1];
      const float* scores = outputs[0].data<float>() + index * length;
      const int64_t* classes = outputs[1].data<int64_t>() + index * length;
      line = {{classes, classes + length}, {scores, scores + length}};
    };
  }
  model_.Run(call, requests);
  std::vector<TextLine> lines;
  lines.reserve(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i)
    lines.push_back(DecodeLine(steps[i], characters_, boxes[i], with_words));
  return lines;
}

Tensor LineInput(const LoadedModel& loaded, const Image& page, const Quad& box) {
  const int height = LineHeightOf(loaded);
  return InputOf(page, box, {ImageWidthOf(box, height), height},
                 loaded.RecipeOf(StepsFor(loaded)).Arithmetic());
}

}  // namespace skiff::tasks
