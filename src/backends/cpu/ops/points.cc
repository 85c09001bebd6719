// Runs grid sampling and deformable attention. Each result is a blend of the cells around its
// points.
#include "reference/points.h"

#include <vector>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

using reference::Neighbor;
using reference::NeighborsOf;

class PointsTask final : public Task {
 public:
  PointsTask(const ir::SamplePoints&, const Call& call)
      : in_(call.inputs.begin(), call.inputs.end()), out_(call.outputs[0]), zeros_(out_.columns()) {
    constexpr double kCyclesOfCorner = 6;
    for (size_t first = 0; first < in_.size(); first += kStep)
      corners_ += 4 * in_[first + 1].shape[3];
    const double vectors = CeilDiv(out_.columns(), Kernels().lanes);
    Divide((kCyclesOfCorner + vectors) * corners_ * out_.rows(), call.threads, out_.rows());
    weights_at_ = AddScratch(corners_);
    cells_at_ = AddScratch(2 * corners_);
  }

  // The rows go plane by plane, so that one plane's cells stay in the cache.
  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range own = Range{0, out_.rows()}.Part(part, parts);
    const int64_t queries = out_.shape[1];
    const int64_t groups = out_.shape[2];
    for (int64_t row = own.begin; row < own.end;) {
      const int64_t plane = row / queries;
      Place place = {plane / groups, plane % groups, row % queries};
      for (; place.query < queries && row < own.end; ++place.query, ++row) RunRow(place, context);
    }
  }

 private:
  static constexpr size_t kStep = ir::SamplePoints::kOperandsOfLevel;

  struct Place {
    int64_t image;
    int64_t group;
    int64_t query;
  };

  void RunRow(const Place& place, const ThreadContext& context) const {
    float* const weights = context.ScratchAt(weights_at_);
    auto* const cells = reinterpret_cast<const float**>(context.scratch + cells_at_);
    const auto plane_of = [&](const Operand& x) {
      return x.Floats(context) + place.image * x.strides[0] + place.group * x.strides[1];
    };
    const auto points_of = [&](const Operand& x) {
      return plane_of(x) + place.query * x.strides[2];
    };
    int64_t corner = 0;
    for (size_t first = 0; first < in_.size(); first += kStep) {
      const Operand& images = in_[first];
      const float* plane = plane_of(images);
      const float* ys = points_of(in_[first + 1]);
      const float* xs = points_of(in_[first + 2]);
      const float* factors = points_of(in_[first + 3]);
      for (int64_t point = 0; point < in_[first + 1].shape[3]; ++point) {
        const auto columns = NeighborsOf(xs[point], images.shape[3]);
        for (const Neighbor& y : NeighborsOf(ys[point], images.shape[2])) {
          for (const Neighbor& x : columns) {
            cells[corner] = y.index < 0 || x.index < 0
                                ? zeros_.data()
                                : plane + y.index * images.strides[2] + x.index * images.strides[3];
            weights[corner++] = y.weight * x.weight * factors[point];
          }
        }
      }
    }
    float* out = out_.Floats(context) + place.image * out_.strides[0] +
                 place.query * out_.strides[1] + place.group * out_.strides[2];
    // A null pointer to the weights would ask for the maximum.
    Kernels().blend(
        {cells, corners_ > 0 ? weights : zeros_.data(), corners_, 0, out, 0, 1, out_.columns()});
  }

  std::vector<Operand> in_;
  Operand out_;
  std::vector<float> zeros_;
  int64_t corners_ = 0;
  int64_t weights_at_ = 0;  // These two are offsets in the scratch memory.
  int64_t cells_at_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakePoints(const Source&) {
  return MakeKernel<PointsTask>(ir::SamplePoints{});
}

}  // namespace skiff::cpu
