// The helpers that Paddle's levit_test.cc expects under this name.
#pragma once

#include <gflags/gflags.h>
#include <glog/logging.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <iostream>
#include <map>
#include <mutex>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "paddle_inference_api.h"

namespace paddle::test {

struct Record {
  std::vector<float> data;
  std::vector<int32_t> shape;
  PaddleDType type = PaddleDType::FLOAT32;
  int label = 0;
};

using Records = std::map<std::string, Record>;

// The test's threads all write one map of outputs, while its main thread reads it.
inline std::mutex records_mutex;

// Calls `action` with a zero of the element type.
template <typename Action>
void WithElementType(PaddleDType type, const Action& action) {
  if (type == PaddleDType::INT64) return action(int64_t{});
  if (type == PaddleDType::INT32) return action(int32_t{});
  action(float{});
}

inline void SingleThreadPrediction(paddle_infer::Predictor* predictor, Records* inputs,
                                   Records* outputs, int repeat = 2) {
  for (const auto& [name, input] : *inputs) {
    const auto handle = predictor->GetInputHandle(name);
    handle->Reshape(input.shape);
    WithElementType(input.type, [&, &data = input.data](auto zero) {
      handle->CopyFromCpu(std::vector<decltype(zero)>(data.begin(), data.end()).data());
    });
  }
  for (int i = 0; i < repeat; ++i) ASSERT_TRUE(predictor->Run());
  for (const std::string& name : predictor->GetOutputNames()) {
    const auto handle = predictor->GetOutputHandle(name);
    Record output{{}, handle->shape(), handle->type()};
    WithElementType(output.type, [&](auto zero) {
      std::vector<decltype(zero)> values(
          std::accumulate(output.shape.begin(), output.shape.end(), 1, std::multiplies<>()));
      handle->CopyToCpu(values.data());
      output.data.assign(values.begin(), values.end());
    });
    const std::lock_guard lock(records_mutex);
    (*outputs)[name] = output;
  }
}

// Every element must be within `tolerance` of the truth.
inline void CompareRecord(Records* truth, Records* actual, float tolerance = 1e-5) {
  const std::lock_guard lock(records_mutex);
  ASSERT_FALSE(truth->empty());
  ASSERT_EQ(actual->size(), truth->size());
  for (const auto& [name, expected] : *truth) {
    const Record& got = actual->at(name);
    ASSERT_EQ(got.shape, expected.shape) << name;
    for (size_t i = 0; i < expected.data.size(); ++i) {
      ASSERT_LT(std::abs(got.data[i] - expected.data[i]), tolerance) << name << " at " << i;
    }
  }
}

}  // namespace paddle::test
