// The zoo's models, with Paddle's outputs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <span>
#include <string>

#include "lookup.h"
#include "needs.h"
#include "npy.h"
#include "skiff/skiff.h"

namespace zoo {

inline std::string PathOf(const std::string& name) {
  const char* root = std::getenv("SKIFF_ZOO");
  return std::string(root != nullptr ? root : "") + "/" + name;
}

inline std::span<const float> Floats(const skiff::Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.size())};
}

// Of a model with the one input x.
struct Case {
  Case(const std::string& model, const std::string& request)
      : input(skiff::cli::ParseNpy(lookup::Contents(PathOf(model + "/" + request + "/in/x.npy")))),
        expected(
            skiff::cli::ParseNpy(lookup::Contents(PathOf(model + "/" + request + "/out/0.npy")))) {}

  skiff::Tensor input;
  skiff::Tensor expected;
};

// Each element, to 1e-5 of the largest.
inline void ExpectClose(std::span<const float> expected, std::span<const float> actual) {
  ASSERT_EQ(expected.size(), actual.size());
  float scale = 0;
  for (const float value : expected) scale = std::max(scale, std::abs(value));
  for (size_t i = 0; i < expected.size(); ++i)
    ASSERT_NEAR(expected[i], actual[i], 1e-5 * scale) << i;
}

}  // namespace zoo
