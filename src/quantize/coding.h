// Chooses how a tensor is mapped onto int8.
//
// Paddle's operators have one scale for a tensor, and no zero point. That wastes most levels on a
// channel whose range is small, or lies on one side of zero. So each channel is stretched and
// shifted before it is quantised, and the layers that read it undo that in their weights and bias.
#pragma once

#include <span>
#include <vector>

#include "quantize/statistics.h"

namespace skiff::quantize {

// What is quantised is x / gains[c] + shifts[c], to multiples of `step`.
struct Coding {
  float step = 1;
  std::vector<float> gains;
  std::vector<float> shifts;
  // The mean of each channel once it is quantised. It includes the bias of the rounding.
  std::vector<float> means;

  bool has_gains() const;
  bool has_shifts() const;
};

// Rounds a number under 2^22. Unlike std::nearbyint, this becomes vector code on every CPU.
inline float RoundToEven(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

struct ObservedSite {
  const Site* site;
  const Statistics* statistics;
};

// Returns a coding for each tensor of one stream. They have the same gains, so that one can be
// added to the next as it is.
std::vector<Coding> ChooseCodings(const formats::Program& program,
                                  std::span<const ObservedSite> stream);

}  // namespace skiff::quantize
