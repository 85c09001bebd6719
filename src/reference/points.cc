// Samples images at points.
#include "reference/points.h"

#include "base/limits.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

// `plane` counts the groups of all images, and `query` the queries of all planes.
double SumOfLevel(std::span<const Tensor> level, int64_t plane, int64_t query, int64_t channel) {
  const Ints& shape = level[0].shape();
  const int64_t points = level[1].shape()[3];
  double sum = 0;
  for (int64_t point = query * points; point < (query + 1) * points; ++point) {
    double sample = 0;
    for (const Neighbor& y : NeighborsOf(level[1].data<float>()[point], shape[2])) {
      for (const Neighbor& x : NeighborsOf(level[2].data<float>()[point], shape[3])) {
        if (y.index < 0 || x.index < 0) continue;
        const int64_t cell = (plane * shape[2] + y.index) * shape[3] + x.index;
        sample += double{y.weight} * x.weight * level[0].data<float>()[cell * shape[4] + channel];
      }
    }
    sum += sample * level[3].data<float>()[point];
  }
  return sum;
}

}  // namespace

void Run(const ir::SamplePoints&, const Call& call) {
  constexpr size_t kStep = ir::SamplePoints::kOperandsOfLevel;
  const Ints& shape = call.out[0].shape();
  float* out = call.out[0].data<float>();
  Ints index(shape.size());
  do {
    if (index[3] == 0) CheckDeadline();
    const int64_t plane = index[0] * shape[2] + index[2];
    double sum = 0;
    for (size_t first = 0; first < call.in.size(); first += kStep)
      sum +=
          SumOfLevel(call.in.subspan(first, kStep), plane, plane * shape[1] + index[1], index[3]);
    *out++ = static_cast<float>(sum);
  } while (Advance(index, shape));
}

}  // namespace skiff::reference
