// Reads the text in pictures with PP-OCR's models. This is part of the task library, Skiff::tasks.
//
//   skiff::Ocr ocr({"PP-OCRv5_mobile_det", "PP-OCRv5_mobile_rec"});
//   std::cout << ocr.Read(skiff::Document::Open("page.png").Page(0)).Text();
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "skiff/export.h"
#include "skiff/image.h"
#include "skiff/options.h"
#include "skiff/pages.h"

namespace skiff {

// The corners of some text, clockwise from its own top left one.
using Quad = std::array<Point, 4>;

struct Word {
  std::string text;
  Quad box;
};

struct TextLine {
  std::string text;  // In UTF-8.
  float score = 0;   // The mean probability of its characters.
  Quad box;
  std::vector<Word> words;  // Only with OcrOptions::words. A Chinese character is a word.
};

struct SKIFF_API OcrResult {
  std::vector<TextLine> lines;  // In reading order.
  int rotation = 0;  // By how many degrees clockwise the page lies turned: 0, 90, 180 or 270.

  // Returns the text of each line, and a newline after it.
  std::string Text() const;
};

// Each model is a folder or a program file. Its `inference.yml` is followed, if it has one.
struct OcrModels {
  std::filesystem::path detector;
  std::filesystem::path recognizer;
  // These may be left empty. They tell whether a line is upside down, and how the page lies.
  std::filesystem::path line_orientation = {};
  std::filesystem::path page_orientation = {};
  // The recogniser's characters, one to a line. By default they come from its `inference.yml`, or
  // from the list in its folder.
  std::filesystem::path keys = {};
};

// What is left unset comes from the detector's `inference.yml`, or else is PaddleOCR's default.
struct OcrOptions {
  // `threads` is for the whole pipeline, however many callers it has.
  Options engine = {};
  // A page is shrunk for detection until its longer side is at most this.
  std::optional<int> max_side = {};
  // The least probability of a pixel of text, and the least mean probability of a line.
  std::optional<float> pixel_threshold = {};
  std::optional<float> box_threshold = {};
  // How far a line's box reaches beyond its core, as PaddleOCR's `unclip_ratio`.
  std::optional<float> unclip_ratio = {};
  // Lines with a lower score, and those without text, are dropped.
  float min_score = 0;
  bool words = false;
};

// What may change from one call to the next, with no new load. Most of it is as in OcrOptions.
struct OcrTuning {
  // A page is enlarged for detection until its shorter side is at least this, or `max_side` stops
  // it.
  std::optional<int> min_side = {};
  std::optional<int> max_side = {};
  std::optional<float> pixel_threshold = {};
  std::optional<float> box_threshold = {};
  std::optional<float> unclip_ratio = {};
  std::optional<float> min_score = {};
  std::optional<bool> words = {};
  // Whether to use these models. One that was not loaded cannot be switched on.
  std::optional<bool> line_orientation = {};
  std::optional<bool> page_orientation = {};
};

// Copies share the models, and any number of threads may call one at once. A page's result does not
// depend on the others in flight, beyond rounding.
class SKIFF_API Ocr {
 public:
  explicit Ocr(const OcrModels& models, const OcrOptions& options = {});

  OcrResult Read(const Image& page, const ShouldStop& should_stop = {}) const;
  // Reads all pages of all inputs, several at once, and calls `deliver` for each in order, on the
  // caller's thread.
  void Read(const std::vector<Input>& inputs,
            const std::function<void(const Page&, const OcrResult&)>& deliver,
            const JobOptions& options = {}) const;

  // Returns a copy in which whatever is set in `changes` has changed.
  Ocr Tuned(const OcrTuning& changes) const;
  // Returns what is in effect, with every field set.
  OcrTuning tuning() const;

  // How many calls at once it takes to keep the device busy.
  int concurrency() const;
  // What the constructor read: programs, weights, settings and lists.
  const std::vector<std::filesystem::path>& files() const;

 private:
  struct Impl;
  struct Settings;
  std::shared_ptr<const Impl> impl_;
  std::shared_ptr<const Settings> settings_;
};

// Returns a picture of the page with its lines marked.
SKIFF_API Image Draw(const Image& page, const OcrResult& result);

}  // namespace skiff
