// Imports the operators that pool regions of interest, and those that distribute them among the
// levels of a feature pyramid.
#include <numbers>

#include "import/ops/boxes.h"
#include "import/ops/image.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

Expr PoolRegions(Op& op, ir::RegionPool::Kind kind) {
  const Expr x = ImageInput(op, "X");
  const Expr boxes = op.Input("ROIs");
  const Expr offsets = ImageOffsets(op, "ROIs", "RoisNum");
  op.builder().RequireEqual(offsets.extent(0) - 1, x.extent(0),
                            "the number of images that the regions are from");
  const ir::RegionPool pool{kind, op.Int("pooled_height", 1), op.Int("pooled_width", 1),
                            static_cast<float>(op.Float("spatial_scale", 1)),
                            op.Int("sampling_ratio", 0)};
  return ImageResult(op, x.Apply(pool, {boxes, SequenceOfEachRow(offsets, boxes.extent(0))}));
}

// The cells of each region's bins along one axis, as [regions, bins, taps].
struct Bins {
  Bins(const Op& op, const Expr& boxes, int coordinate, const Dim& count, const Dim& extent) {
    const double scale = op.Float("spatial_scale", 1);
    const Expr low = RoundHalfAway(boxes.Slice(1, coordinate, 1)) * scale;
    const Expr high = (RoundHalfAway(boxes.Slice(1, coordinate + 2, 1)) + 1) * scale;
    const Expr edges = boxes.Iota(count + 1, boxes.dtype()) * (Max(high - low, 0.1) / count) + low;
    const auto clipped = [&](const Expr& edge) {
      return Min(Max(edge.Cast(DType::kInt64), 0), extent).Unsqueeze(-1);
    };
    const Expr start = clipped(Floor(edges.Slice(1, 0, count)));
    const Expr end = clipped(edges.Slice(1, 1, count).Apply(Fn::kCeil));
    const Expr longest = (end - start).Flat().Pad(0, 1, 0, 1).Reduce(Reduction::kMax, {0});
    const Expr places = start + boxes.Iota(op.scope().ReadExtents(longest, true)[0]);
    inside = places < end;
    cells = Min(places, extent - 1);
  }

  Expr cells;
  Expr inside;
};

// Averages each bin from its own group of channels.
Expr PositionSensitivePool(Op& op) {
  const Expr x = op.Input().ExpectRank(4);
  const Expr boxes = op.Input("ROIs").ExpectRank(2);
  const Dim height = op.Int("pooled_height", 1);
  const Dim width = op.Int("pooled_width", 1);
  const Bins down(op, boxes, 1, height, x.extent(2));
  const Bins across(op, boxes, 0, width, x.extent(3));
  // The axes of the places are region, bin down, bin across, tap down and tap across.
  const auto rows = [](const Expr& bins) { return bins.Unsqueeze(2).Unsqueeze(4); };
  const auto columns = [](const Expr& bins) { return bins.Unsqueeze(1).Unsqueeze(3); };
  const Expr image = SequenceOfEachRow(ImageOffsets(op, "ROIs", "RoisNum"), boxes.extent(0));
  const Expr plane = image.AlignedAt(0, 5) * (height * width) +
                     x.Iota(height * width).Reshape({height, width, 1, 1});
  const Expr places =
      (plane * x.extent(2) + rows(down.cells)) * x.extent(3) + columns(across.cells);
  const Expr inside = (rows(down.inside) & columns(across.inside)).Unsqueeze(-1);
  const Expr cells =
      x.Unmerge(1, {op.Int("output_channels", 1), height * width}).MoveAxis(1, -1).Merge(0, 4);
  const auto total = [](const Expr& taps) { return taps.Reduce(Reduction::kSum, {3, 4}, false); };
  return (total(Select(inside, cells.Gather(places), 0)) / Max(total(inside.Cast(x.dtype())), 1))
      .MoveAxis(-1, 1);
}

Expr Collect(Op& op) {
  const std::vector<Expr> levels = op.Inputs("MultiLevelRois");
  const std::vector<Expr> counts = op.Inputs("MultiLevelRoIsNum");
  std::vector<Expr> images;
  Dim image_count;
  for (size_t i = 0; i < levels.size(); ++i) {
    const Expr offsets = i < counts.size()
                             ? OffsetsOf(counts[i])
                             : op.scope().OffsetsOf(op.InputVariables("MultiLevelRois")[i]);
    Check(offsets.defined(), "nothing tells which image each region is from");
    images.push_back(SequenceOfEachRow(offsets, levels[i].extent(0)));
    image_count = offsets.extent(0) - 1;
  }
  const Expr scores = Concat(op.Inputs("MultiLevelScores"), 0).Flat();
  const Expr best =
      TopK(scores, 0, ir::Min(op.Int("post_nms_topN|post_nms_topn"), scores.extent(0))).indices;
  const Ranked by_image = Sort(Concat(images, 0).Gather(best), 0);
  const Expr kept = CountEach(by_image.values, image_count);
  op.Set("FpnRois", Concat(levels, 0).Gather(best.Gather(by_image.indices)),
         counts.empty() ? OffsetsOf(kept) : Expr());
  op.Set("RoisNum", kept.Cast(DType::kInt32));
  return {};
}

Expr Distribute(Op& op) {
  const Expr boxes = op.Input("FpnRois");
  const Expr offsets = ImageOffsets(op, "FpnRois", "RoisNum");
  const Dim images = offsets.extent(0) - 1;
  const double lowest = op.Float("min_level");
  const std::vector<int>& results = op.OutputVariables("MultiFpnRois");
  const int64_t levels = std::ssize(results);
  Check(op.Float("max_level") - lowest + 1 == static_cast<double>(levels),
        "each level must have a result");

  const Expr is_box = BoxSize(boxes, 0) >= 0;
  const Expr area =
      AreaOf(Select(is_box, BoxSize(boxes, op.Flag("pixel_offset", true) ? 1 : 0), 0));
  const Expr octaves =
      Log((Sqrt(area) / op.Float("refer_scale")).Cast(DType::kFloat64) + 1e-6) / std::numbers::ln2;
  const Expr level = Floor(octaves + (op.Float("refer_level") - lowest))
                         .Apply(Fn::kClamp, 0, static_cast<double>(levels - 1))
                         .Cast(DType::kInt64);
  const Expr order = Sort(level, 0).indices;
  const Expr sorted = boxes.Gather(order);
  const Expr counts =
      CountEach(level * images + SequenceOfEachRow(offsets, boxes.extent(0)), images * levels)
          .Reshape({levels, images});
  const Shape totals = op.scope().ReadExtents(counts.Sum(1), true);
  std::vector<Expr> level_counts;
  Dim start = 0;
  for (int64_t i = 0; i < levels; ++i) {
    op.scope().Write(results[i], {sorted.Slice(0, start, totals[i]),
                                  op.Has("RoisNum") ? Expr() : OffsetsOf(counts.At(0, i))});
    level_counts.push_back(counts.At(0, i).Cast(DType::kInt32));
    start = start + totals[i];
  }
  op.Set("MultiLevelRoIsNum", level_counts);
  op.Set("RestoreIndex",
         Scatter(order, order, order.Positions(0)).Unsqueeze(1).Cast(DType::kInt32));
  return {};
}

using enum ir::RegionPool::Kind;

constexpr Rule kRules[] = {
    {"roi_align", "roi_align", "X ROIs RoisNum",
     [](Op& op) { return PoolRegions(op, op.Flag("aligned") ? kAlignCentred : kAlign); }},
    {"roi_pool", "roi_pool", "X ROIs RoisNum", [](Op& op) { return PoolRegions(op, kMax); }},
    {"psroi_pool", "psroi_pool", "X ROIs RoisNum", PositionSensitivePool},
    {"collect_fpn_proposals", "collect_fpn_proposals",
     "MultiLevelRois MultiLevelScores MultiLevelRoIsNum > FpnRois RoisNum", Collect},
    {"distribute_fpn_proposals", "distribute_fpn_proposals",
     "FpnRois RoisNum > MultiFpnRois MultiLevelRoIsNum RestoreIndex", Distribute},
};

}  // namespace

Family Regions() { return {"Regions of interest", kRules}; }

}  // namespace skiff::import
