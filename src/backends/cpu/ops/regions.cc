// Runs RoIAlign and RoIPool. Each bin is a blend of the cells that it covers.
#include "reference/regions.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/exec/throwing_task.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"
#include "base/limits.h"

namespace skiff::cpu {
namespace {

using reference::AxisTaps;
using reference::Tap;

struct Regions {
  ir::RegionPool op;
  std::string origin;
};

// Neighbouring samples share cells, so this leaves about half as many taps along each axis.
AxisTaps Merged(const AxisTaps& axis) {
  AxisTaps merged;
  for (size_t bin = 0; bin + 1 < axis.starts.size(); ++bin) {
    for (const Tap& tap : axis[bin]) {
      // A sample's two cells can repeat only those of the sample before it.
      const int64_t first = std::max<int64_t>(merged.starts.back(), std::ssize(merged.taps) - 2);
      const auto same =
          std::ranges::find(merged.taps.begin() + first, merged.taps.end(), tap.index, &Tap::index);
      if (same != merged.taps.end())
        same->weight += tap.weight;
      else
        merged.taps.push_back(tap);
    }
    merged.EndCell();
  }
  return merged;
}

class RegionsTask final : public ThrowingTask {
 public:
  RegionsTask(const Regions& regions, const Call& call)
      : regions_(regions),
        in_(call.inputs[0]),
        boxes_(call.inputs[1]),
        images_(call.inputs[2]),
        out_(call.outputs[0]) {
    constexpr double kTypicalTaps = 12;
    Divide(kTypicalTaps * out_.rows() * CeilDiv(out_.columns(), Kernels().lanes), call.threads,
           out_.shape[0]);
  }

 private:
  void TryPart(int64_t part, const ThreadContext& context) const override try {
    const Range own = Range{0, out_.shape[0]}.Part(part, parts);
    for (int64_t region = own.begin; region < own.end; ++region) RunRegion(region, context);
  } catch (const Error& error) {
    Fail("{}: {}", regions_.origin, error.what());
  }

  void RunRegion(int64_t region, const ThreadContext& context) const {
    const ir::RegionPool& op = regions_.op;
    const int64_t image = reinterpret_cast<const int64_t*>(images_.Bytes(context))[region];
    const reference::RegionTaps taps =
        reference::TapsOf(op, in_.shape, image, boxes_.Floats(context) + 4 * region);
    const AxisTaps rows = Merged(taps.rows);
    const AxisTaps columns = Merged(taps.columns);
    const int64_t channels = in_.columns();
    const float* pixels = in_.Floats(context) + image * in_.strides[0];
    float* out = out_.Floats(context) + region * out_.strides[0];
    std::vector<const float*> cells;
    std::vector<float> weights;
    for (int64_t bin = 0; bin < op.height * op.width; ++bin, out += channels) {
      CheckDeadline();
      cells.clear();
      weights.clear();
      for (const Tap& y : rows[bin / op.width]) {
        for (const Tap& x : columns[bin % op.width]) {
          cells.push_back(pixels + y.index * in_.strides[1] + x.index * in_.strides[2]);
          weights.push_back(y.weight * x.weight);
        }
      }
      if (cells.empty()) {
        std::fill_n(out, channels, 0);
        continue;
      }
      Kernels().blend({cells.data(),
                       op.kind == ir::RegionPool::Kind::kMax ? nullptr : weights.data(),
                       std::ssize(cells), 0, out, 0, 1, channels});
    }
  }

  const Regions& regions_;
  Operand in_;
  Operand boxes_;
  Operand images_;
  Operand out_;
};

}  // namespace

std::unique_ptr<Kernel> MakeRegions(const Source& source) {
  return MakeKernel<RegionsTask>(Regions{*source.node.As<ir::RegionPool>(), source.node.origin});
}

}  // namespace skiff::cpu
