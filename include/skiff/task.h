// Classifies pictures, detects objects in them or segments them, as the model's own
// `inference.yml`, `infer_cfg.yml` or `deploy.yaml` says. This is part of the task library,
// Skiff::tasks.
//
//   skiff::Task task("PP-DocLayout-S");
//   for (const skiff::Box& box : task.Predict(skiff::Document::Open("page.png").Page(0)).boxes)
//     std::cout << box.label.name << '\n';
#pragma once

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
#include "skiff/tensor.h"

namespace skiff {

enum class TaskKind { kClassifier, kDetector, kSegmenter };

struct Label {
  int id = 0;
  std::string name;  // The id in decimal, if the model's file names no such class.
  float score = 0;
};

struct Box {
  Label label;
  // In pixels, within the picture.
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
  // Only from a detector of rotated boxes: the four corners, which the sides above enclose.
  std::vector<Point> corners = {};
  // Only from a model with instance masks: uint8 [rows, columns], which is 1 on the object and 0
  // elsewhere. It lies within the picture, and its first pixel is (int(left), int(top)) there.
  Tensor mask = {};
};

struct TaskResult {
  TaskKind kind = TaskKind::kClassifier;
  // A classifier's best classes. Or the classes in a segmenter's mask, whose score is their share
  // of the pixels. The highest score comes first.
  std::vector<Label> labels;
  // A detector's, with the highest score first, or in reading order if the model gives that.
  std::vector<Box> boxes;
  // A segmenter's: the class of each pixel of the picture, as int32 [height, width].
  Tensor mask;
};

// What is left unset comes from the model's file.
struct TaskOptions {
  // `threads` is for the whole task, however many callers it has.
  Options engine = {};
  // At most this many labels of a classifier, or boxes of a detector, are kept.
  std::optional<int> top_k = {};
  // Only those labels or boxes are kept whose score is above this.
  std::optional<float> threshold = {};
};

// Copies share the model, and any number of threads may call one at once. A picture's result does
// not depend on the others in flight, beyond rounding.
class SKIFF_API Task {
 public:
  // `model` is a folder or a program file.
  explicit Task(const std::filesystem::path& model, const TaskOptions& options = {});

  TaskKind kind() const;
  // The names of the classes, by id. It is empty if the model's file has none.
  const std::vector<std::string>& labels() const;

  TaskResult Predict(const Image& picture, const ShouldStop& should_stop = {}) const;
  // Works on all pages of all inputs, several at once, and calls `deliver` for each in order, on
  // the caller's thread.
  void Predict(const std::vector<Input>& inputs,
               const std::function<void(const Page&, const TaskResult&)>& deliver,
               const JobOptions& options = {}) const;

  // How many calls at once it takes to keep the device busy.
  int concurrency() const;
  // What the constructor read: programs, weights, settings and lists.
  const std::vector<std::filesystem::path>& files() const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

// Returns the picture with its labels, boxes or mask drawn on it.
SKIFF_API Image Draw(const Image& picture, const TaskResult& result);

}  // namespace skiff
