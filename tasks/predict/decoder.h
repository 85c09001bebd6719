// Turns a model's outputs into a picture's labels, boxes or mask.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config.h"
#include "preprocess/canvas.h"
#include "skiff/model.h"
#include "skiff/task.h"

namespace skiff::tasks {

// One picture's part of the outputs of a batch.
struct Outputs {
  std::vector<Tensor> batch;
  int index = 0;
  int count = 1;
  int picture_width = 0;
  int picture_height = 0;
  Canvas canvas = {1, 1};

  // Returns this picture's elements of an output whose first axis is the batch.
  template <typename T>
  const T* PartOf(const Tensor& output) const {
    Check(!output.shape().empty() && output.shape()[0] == count,
          "an output does not have one part for each of the {} images", count);
    return output.data<T>() + output.size() / count * index;
  }
};

struct Decoder {
  TaskKind kind = TaskKind::kClassifier;
  std::vector<std::string> labels;
  // How a picture's part is told in the outputs of a batch: by its place on the first axis, by the
  // model's count of its rows, or not at all.
  enum class Parts { kByAxis, kCounted, kUnknown };
  Parts parts = Parts::kByAxis;
  // Gives labels their ids and scores, but not their names.
  std::function<TaskResult(const Outputs&)> decode;
};

// These throw if the file's settings, or the declared outputs, are not of a kind that they know.
Decoder MakeClassifier(const Setting& config, const std::filesystem::path& folder,
                       const std::vector<TensorInfo>& outputs, const TaskOptions& options);
Decoder MakeDetector(const Setting& config, const std::vector<TensorInfo>& inputs,
                     const std::vector<TensorInfo>& outputs, const TaskOptions& options);
Decoder MakeSegmenter(const Setting& config, const std::vector<TensorInfo>& outputs);

// Such as "float32 [-1, 6], int32 [-1]".
std::string Describe(const std::vector<TensorInfo>& tensors);

}  // namespace skiff::tasks
