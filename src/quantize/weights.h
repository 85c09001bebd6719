// Rounds a layer's weights to int8, with a scale for each filter.
//
// Inputs are correlated, so the error of rounding one weight can be made up for by those that are
// still to be rounded: the next pixels' within a channel, and then the other channels'.
#pragma once

#include <optional>
#include <vector>

#include "quantize/coding.h"

namespace skiff::quantize {

// The layer gives (coded input) * integers * scales + bias.
struct Int8Weights {
  Tensor integers;  // It has the shape of the float weights.
  std::vector<float> scales;
  // It undoes the input's shifts, and gives each result the mean that it has in floats.
  std::vector<float> bias;
};

// Returns nothing if a weight is not finite.
std::optional<Int8Weights> RoundWeights(const Layer& layer, const Tensor& weights,
                                        const Statistics& input, const Coding& coding);

}  // namespace skiff::quantize
