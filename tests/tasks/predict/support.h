// What the tests of skiff::Task share.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "config.h"
#include "skiff/tensor.h"

namespace skiff::tasks {

inline Setting Config(const std::string& yaml) { return {YAML::Load(yaml), "test.yml:"}; }

template <typename T>
Tensor Filled(const std::vector<int64_t>& shape, const std::vector<T>& values) {
  Tensor tensor(DTypeOf<T>(), shape);
  EXPECT_EQ(tensor.size(), std::ssize(values));
  std::copy_n(values.begin(), std::min(tensor.size(), std::ssize(values)), tensor.data<T>());
  return tensor;
}

template <typename T>
std::vector<T> ElementsOf(const Tensor& tensor) {
  return {tensor.data<T>(), tensor.data<T>() + tensor.size()};
}

// Returns the message that the call is refused with.
template <typename Call>
std::string Refusal(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "it was not refused";
}

}  // namespace skiff::tasks
