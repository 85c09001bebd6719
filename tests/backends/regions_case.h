// RoIPool and RoIAlign, for the devices that have kernels for them.
#pragma once

#include <algorithm>
#include <vector>

#include "harness.h"

namespace skiff::testing {

// The boxes may be empty, inverted, or partly or wholly outside the image.
inline Case RegionsCase() {
  using enum ir::RegionPool::Kind;
  using Values = std::vector<Value*>;
  return {"regions", {{{2, 13, 17, 24}}, {{2, 1, 30, 5}}}, [](Net& n) -> Values {
            Tensor owners(DType::kInt64, {50});
            std::generate_n(owners.data<int64_t>(), owners.size(),
                            [&] { return n.random()() % 2; });
            const Values operands = {n.Input(), n.Weights({50, 4}, 30, 15), n.Constant(owners)};
            Values results;
            for (const auto kind : {kMax, kAlign, kAlignCentred}) {
              for (const int64_t samples : {0, 2})
                results.push_back(n.Add(ir::RegionPool{kind, 3, 7, 0.5F, samples}, operands));
            }
            return results;
          }};
}

}  // namespace skiff::testing
