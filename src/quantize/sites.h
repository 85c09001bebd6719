// Finds the tensors that may become int8. Each gets one pair of operators that quantise and
// dequantise it, after all the elementwise work that fuses into its producer.
#pragma once

#include <cstddef>
#include <vector>

#include "quantize/network.h"

namespace skiff::quantize {

struct Site {
  int variable = 0;
  int64_t channels = 0;
  bool channels_first = false;
  // The layers that read it. A residual block's projection has none, and is only stored as int8.
  std::vector<Layer> layers;
  // The other operators that read it, if they all can through the same pair. Then no floats need
  // be stored.
  std::vector<size_t> sharers;
  // Tensors that are added to each other have the same number here.
  size_t stream = 0;
};

std::vector<Site> FindSites(const Network& network);

}  // namespace skiff::quantize
