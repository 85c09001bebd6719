// What Paddle's engine_op_test.cc expects under this name.
#pragma once

#include <glog/logging.h>

#include <random>

#include "paddle/fluid/framework/lod_tensor.h"

namespace paddle::inference::tensorrt {

inline void RandomizeTensor(framework::LoDTensor* tensor, const platform::Place&,
                            const platform::DeviceContext& context) {
  static std::mt19937 random(1);
  const framework::DDim dims = tensor->dims();
  std::vector<float> values(tensor->numel());
  for (float& value : values) value = std::uniform_real_distribution<float>(0, 1)(random);
  framework::TensorFromVector(values, context, tensor);
  tensor->Resize(dims);
}

}  // namespace paddle::inference::tensorrt
