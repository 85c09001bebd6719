// Prints the text of a page with roughly level lines, read by PP-OCR through the Paddle Inference
// API.
//
// Usage: read_page DETECTOR_FOLDER RECOGNISER_FOLDER IMAGE [CHARACTER_LIST]
// The list is RECOGNISER_FOLDER/ppocr_keys_v1.txt by default.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "image.h"
#include "paddle_inference_api.h"

namespace {

constexpr float kMaxSide = 960;
constexpr float kTextThreshold = 0.3f;  // A pixel above this probability is text.
constexpr float kBoxThreshold = 0.5f;   // A region needs this mean probability.
constexpr float kUnclipRatio = 1.5f;    // The detector is trained to mark shrunken lines.
constexpr int kLineHeight = 48;

struct Array {
  std::vector<int> shape;
  std::vector<float> values;
};

struct Pixel {
  int y, x;
  float probability;
};

std::shared_ptr<paddle_infer::Predictor> Load(const std::string& folder) {
  paddle_infer::Config config(folder);
  config.SetCpuMathLibraryNumThreads(4);
  return paddle_infer::CreatePredictor(config);
}

Array Predict(paddle_infer::Predictor& predictor, const Array& input) {
  const auto input_handle = predictor.GetInputHandle(predictor.GetInputNames()[0]);
  input_handle->Reshape(input.shape);
  input_handle->CopyFromCpu(input.values.data());
  predictor.Run();

  const auto output_handle = predictor.GetOutputHandle(predictor.GetOutputNames()[0]);
  Array output = {output_handle->shape(), {}};
  size_t size = 1;
  for (const int extent : output.shape) size *= extent;
  output.values.resize(size);
  output_handle->CopyToCpu(output.values.data());
  return output;
}

// Returns the text pixels that are connected to `seed`, and clears them from the map.
std::vector<Pixel> TakeRegion(std::vector<float>& map, int height, int width, int seed) {
  std::vector<Pixel> region;
  const auto visit = [&](int y, int x) {
    if (y < 0 || y >= height || x < 0 || x >= width) return;
    float& probability = map[y * width + x];
    if (probability > kTextThreshold) region.push_back({y, x, probability});
    probability = 0;
  };
  visit(seed / width, seed % width);
  for (size_t next = 0; next < region.size(); ++next) {
    const Pixel pixel = region[next];
    for (const int step : {-1, 1}) {
      visit(pixel.y + step, pixel.x);
      visit(pixel.y, pixel.x + step);
    }
  }
  return region;
}

template <typename Measure>
double Mean(const std::vector<Pixel>& region, const Measure& measure) {
  double sum = 0;
  for (const Pixel& pixel : region) sum += measure(pixel);
  return sum / region.size();
}

// The box follows the least-squares line through the region.
Box BoxAround(const std::vector<Pixel>& region) {
  const double middle = Mean(region, [](Pixel p) { return p.x; });
  const double covariance = Mean(region, [&](Pixel p) { return (p.x - middle) * p.y; });
  const double variance = Mean(region, [&](Pixel p) { return (p.x - middle) * (p.x - middle); });
  const float slope = variance > 0 ? covariance / variance : 0;
  Box box = {INFINITY, INFINITY, -INFINITY, -INFINITY, slope};
  for (const Pixel& pixel : region) {
    const float x = pixel.x + 0.5f;
    const float y = pixel.y + 0.5f - slope * x;
    box = {std::min(box.left, x), std::min(box.top, y), std::max(box.right, x),
           std::max(box.bottom, y), slope};
  }
  return box;
}

// Returns the lines of text, from top to bottom.
std::vector<Box> DetectLines(paddle_infer::Predictor& detector, const Image& image) {
  const Box page = image.bounds();
  const float scale = std::min(1.0f, kMaxSide / std::max(page.width(), page.height()));
  const auto multiple_of_32 = [&](float side) {
    return 32 * std::max(1, static_cast<int>(std::lround(side * scale / 32)));
  };
  const int height = multiple_of_32(page.height());
  const int width = multiple_of_32(page.width());
  Array map = Predict(detector, {{1, 3, height, width}, image.Planes(page, height, width)});
  if (map.shape != std::vector<int>{1, 1, height, width}) {
    throw std::runtime_error("the first model is not a text detector");
  }

  std::vector<Box> lines;
  for (int pixel = 0; pixel < height * width; ++pixel) {
    const std::vector<Pixel> region = TakeRegion(map.values, height, width, pixel);
    if (region.empty() || Mean(region, [](Pixel p) { return p.probability; }) < kBoxThreshold)
      continue;
    const Box box = BoxAround(region);
    if (std::min(box.width(), box.height()) < 3) continue;
    const float margin =
        kUnclipRatio * box.width() * box.height() / (2 * (box.width() + box.height()));
    const float across = page.width() / width;
    const float down = page.height() / height;
    lines.push_back({(box.left - margin) * across, (box.top - margin) * down,
                     (box.right + margin) * across, (box.bottom + margin) * down,
                     box.slope * down / across});
  }
  return lines;
}

// Returns the recogniser's classes: a blank, the list's characters, and a space.
std::vector<std::string> ReadCharacters(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read the character list " + path);
  std::vector<std::string> characters = {""};
  for (std::string line; std::getline(file, line);) {
    characters.push_back(line.substr(0, line.find('\r')));
  }
  characters.emplace_back(" ");
  return characters;
}

std::string Recognise(paddle_infer::Predictor& recogniser, const Image& image, const Box& line,
                      const std::vector<std::string>& characters) {
  const int width = std::max(16, static_cast<int>(kLineHeight * line.width() / line.height()));
  const Array scores =
      Predict(recogniser, {{1, 3, kLineHeight, width}, image.Planes(line, kLineHeight, width)});
  const int classes = static_cast<int>(characters.size());
  if (scores.shape.back() != classes) {
    throw std::runtime_error("the character list does not belong to the recogniser");
  }
  // Greedy CTC decoding takes the best class of each column, and drops repeats.
  std::string text;
  size_t previous = 0;
  for (auto column = scores.values.begin(); column != scores.values.end(); column += classes) {
    const size_t best = std::max_element(column, column + classes) - column;
    if (best != previous) text += characters[best];
    previous = best;
  }
  return text;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: read_page DETECTOR_FOLDER RECOGNISER_FOLDER IMAGE [CHARACTER_LIST]\n";
    return 1;
  }
  try {
    const auto detector = Load(argv[1]);
    const auto recogniser = Load(argv[2]);
    const Image image(argv[3]);
    const std::vector<std::string> characters =
        ReadCharacters(argc == 5 ? argv[4] : std::string(argv[2]) + "/ppocr_keys_v1.txt");
    for (const Box& line : DetectLines(*detector, image)) {
      std::cout << Recognise(*recogniser, image, line, characters) << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
