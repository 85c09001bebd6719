#include "import/ops/boxes.h"

#include <algorithm>
#include <cmath>

#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// Returns the (x, y) of each cell of an [N, C, H, W] map, in the shape [H, W, 1, 2].
Expr CellGrid(const Expr& map) {
  const Shape shape = map.ExpectRank(4).Extents(2, 4);
  return Stack({map.Iota(shape[1], DType::kFloat32).Expand(shape),
                map.Iota(shape[0], DType::kFloat32).Unsqueeze(1).Expand(shape)},
               -1)
      .Unsqueeze(2);
}

Expr WidthAndHeight(Op& op, const Expr& map) {
  return op.Extents({map.extent(3), map.extent(2)}).Cast(DType::kFloat32);
}

// The number of boxes multiplies the lengths of several lists, so a small program can make it huge.
void CheckBoxesOfCell(size_t count) {
  constexpr size_t kMaxBoxes = 1 << 14;
  Check(count <= kMaxBoxes, "each cell has more than {} boxes", kMaxBoxes);
}

// Turns a flat list into a constant of (x, y) pairs.
Expr Pairs(Op& op, const std::vector<double>& values) {
  return op.Constant(values).Reshape({std::ssize(values) / 2, 2});
}

Expr Around(const Expr& centres, const Expr& reach) {
  return Concat({centres - reach, centres + reach}, -1);
}

Expr WithVariances(Op& op, const Expr& boxes) {
  op.Set("Variances", op.Constant(op.FloatList("variances")).Expand(boxes.shape()));
  return boxes;
}

Expr PriorStep(Op& op) {
  const std::vector<double> step = {op.Float("step_w", 0), op.Float("step_h", 0)};
  if (step[0] != 0 && step[1] != 0) return op.Constant(step);
  return WidthAndHeight(op, op.Input("Image")) / WidthAndHeight(op, op.Input("Input"));
}

Expr PriorCentres(Op& op) {
  return (CellGrid(op.Input("Input")) + op.Float("offset", 0.5)) * PriorStep(op);
}

Expr InImageUnits(Op& op, const Expr& boxes) {
  const Expr size = WidthAndHeight(op, op.Input("Image"));
  const Expr relative = boxes / Concat({size, size}, 0);
  return op.Flag("clip", true) ? relative.Apply(Fn::kClamp, 0, 1) : relative;
}

Expr PriorBox(Op& op) {
  std::vector<double> ratios = {1};
  for (double ratio : op.FloatList("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(known - ratio) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    CheckBoxesOfCell(ratios.size());
    if (op.Flag("flip", true)) ratios.push_back(1 / ratio);
  }
  const std::vector<double> smallest = op.FloatList("min_sizes");
  const std::vector<double> largest = op.FloatList("max_sizes");
  Check(largest.empty() || largest.size() == smallest.size(), "each min_size must have a max_size");
  CheckBoxesOfCell(smallest.size() * ratios.size());
  std::vector<double> reach;
  for (size_t i = 0; i < smallest.size(); ++i) {
    const int64_t first = std::ssize(reach);
    for (double ratio : ratios)
      reach.insert(reach.end(),
                   {smallest[i] * std::sqrt(ratio) / 2, smallest[i] / std::sqrt(ratio) / 2});
    if (largest.empty()) continue;
    reach.insert(op.Flag("min_max_aspect_ratios_order") ? reach.begin() + first + 2 : reach.end(),
                 2, std::sqrt(smallest[i] * largest[i]) / 2);
  }
  return WithVariances(op, InImageUnits(op, Around(PriorCentres(op), Pairs(op, reach))));
}

Expr DensityPriorBox(Op& op) {
  constexpr int64_t kMaxDensity = 64;
  const std::vector<double> sizes = op.FloatList("fixed_sizes");
  const Ints densities = op.IntList("densities");
  Check(sizes.size() == densities.size(), "each size must have a density");
  std::vector<double> reach, places, divisors;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t density = densities[i];
    Check(density > 0 && density <= kMaxDensity, "a density is {}", density);
    for (double ratio : op.FloatList("fixed_ratios")) {
      CheckBoxesOfCell(reach.size() / 2);
      for (int64_t cell = 0; cell < density * density; ++cell) {
        const auto [row, column] = std::div(cell, density);
        reach.insert(reach.end(),
                     {sizes[i] * std::sqrt(ratio) / 2, sizes[i] / std::sqrt(ratio) / 2});
        places.insert(places.end(), {column + 0.5, row + 0.5});
        divisors.insert(divisors.end(), 2, density);
      }
    }
  }
  const Expr step = Floor(PriorStep(op).Sum(0) / 2);
  const Expr centres =
      PriorCentres(op) - step / 2 + Floor(step / Pairs(op, divisors)) * Pairs(op, places);
  const Expr boxes = InImageUnits(op, Around(centres, Pairs(op, reach)));
  const Expr inside = Concat({Max(LowCorner(boxes), 0), Min(HighCorner(boxes), 1)}, -1);
  return WithVariances(op, op.Flag("flatten_to_2d") ? inside.Merge(0, 3) : inside);
}

Expr Anchors(Op& op) {
  const std::vector<double> stride = op.FloatList("stride");
  Check(stride.size() == 2, "there must be two strides");
  std::vector<double> reach;
  for (double ratio : op.FloatList("aspect_ratios")) {
    CheckBoxesOfCell(reach.size() / 2);
    const double width = std::round(std::sqrt(stride[0] * stride[1] / ratio));
    for (double size : op.FloatList("anchor_sizes"))
      reach.insert(reach.end(),
                   {(size / stride[0] * width - 1) / 2,
                    (size / stride[1] * std::round(static_cast<float>(width * ratio)) - 1) / 2});
  }
  const Expr step = op.Constant(stride);
  return WithVariances(
      op, Around(CellGrid(op.Input("Input")) * step + (step - 1) * op.Float("offset", 0.5),
                 Pairs(op, reach)));
}

Expr BoxCoder(Op& op) {
  const bool decodes = op.Choice("code_type", {"encode_center_size", "decode_center_size"}) == 1;
  const double extra = op.Flag("box_normalized", true) ? 0 : 1;
  const int64_t shared_axis = decodes ? op.Int("axis", 0) : 0;
  const Expr priors = op.Input("PriorBox").ExpectRank(2).Unsqueeze(shared_axis);
  const Expr target = op.Input("TargetBox");
  Expr variance = priors.Like(1);
  if (op.Has("PriorBoxVar")) {
    variance = op.Input("PriorBoxVar").Unsqueeze(shared_axis);
  } else if (const std::vector<double> listed = op.FloatList("variance"); !listed.empty()) {
    variance = op.Constant(listed, priors.dtype());
  }
  if (decodes) return DecodeBoxes(priors, target * variance, extra);
  const Expr boxes = target.Unsqueeze(1);
  const Expr size = BoxSize(priors, extra);
  const Expr shift = (LowCorner(boxes) + HighCorner(boxes)) / 2 - (LowCorner(priors) + size / 2);
  return Concat({shift / size, Log(Abs(BoxSize(boxes, extra) / size))}, -1) / variance;
}

Expr BoxClip(Op& op) {
  const Expr boxes = op.Input("Input");
  const Expr info = op.Input("ImInfo").ExpectRank(2);
  const Expr limits = RoundHalfAway(info.Slice(1, 1, 2, -1) / info.Slice(1, 2, 1)) - 1;
  const Expr limit =
      limits.Gather(SequenceOfEachRow(ImageOffsets(op, "Input", ""), boxes.extent(0)));
  return ClipBoxes(
      boxes,
      limit.Reshape(Join({{boxes.extent(0)}, Shape(std::max(boxes.rank() - 2, 0), 1), {2}})));
}

Expr IouSimilarity(Op& op) {
  const double extra = op.Flag("box_normalized", true) ? 0 : 1;
  const Expr a = op.Input().Unsqueeze(1);
  const Expr b = op.Input("Y");
  const Expr shared =
      AreaOf(Relu(Min(HighCorner(a), HighCorner(b)) - Max(LowCorner(a), LowCorner(b)) + extra));
  return shared / (AreaOf(BoxSize(a, extra)) + AreaOf(BoxSize(b, extra)) - shared + 1e-10);
}

Expr YoloBox(Op& op) {
  const Expr map = op.Input().ExpectRank(4);
  const Expr anchors = Pairs(op, op.FloatList("anchors"));
  const Dim& count = anchors.extent(0);
  const Dim classes = op.Int("class_num");
  const Expr cells = map.MoveAxis(1, -1);
  const Dim first = op.Flag("iou_aware") ? count : 0;
  // The shape is [N, anchors, H, W, 5 + classes].
  const Expr x = cells.Slice(-1, first, map.extent(1) - first)
                     .Unmerge(-1, {count, classes + 5})
                     .MoveAxis(3, 1);
  Expr confidence = Sigmoid(x.Slice(-1, 4, 1));
  if (op.Flag("iou_aware")) {
    const double weight = op.Float("iou_aware_factor", 0.5);
    confidence =
        Pow(confidence, 1 - weight) * Pow(Sigmoid(map.Slice(1, 0, count)), weight).Unsqueeze(-1);
  }
  const Expr image = op.Input("ImgSize")
                         .ExpectRank(2)
                         .Slice(1, 1, 2, -1)
                         .Cast(x.dtype())
                         .Reshape({map.extent(0), 1, 1, 1, 2});
  const Expr cell = image / WidthAndHeight(op, map);
  const double stretch = op.Float("scale_x_y", 1);
  const Expr centres =
      (Affine(Sigmoid(x.Slice(-1, 0, 2)), stretch, (1 - stretch) / 2) + CellGrid(map).Squeeze(2)) *
      cell;
  const Expr reach = Exp(x.Slice(-1, 2, 2)) * (anchors.Reshape({count, 1, 1, 2}) * cell /
                                               (2 * op.Float("downsample_ratio", 32)));
  const Expr boxes = op.Flag("clip_bbox", true)
                         ? Concat({Relu(centres - reach), Min(centres + reach, image - 1)}, -1)
                         : Around(centres, reach);
  const Expr is_weak = confidence < op.Float("conf_thresh", 0.01);
  op.Set("Scores",
         (Sigmoid(x.Slice(-1, 5, classes)) * Select(is_weak, x.Like(0), confidence)).Merge(1, 4));
  return Select(is_weak, x.Like(0), boxes).Merge(1, 4);
}

constexpr Rule kRules[] = {
    {"prior_box", "prior_box", "Input Image > Boxes Variances", PriorBox},
    {"density_prior_box", "", "Input Image > Boxes Variances", DensityPriorBox},
    {"anchor_generator", "", "Input > Anchors Variances", Anchors},
    {"box_coder", "box_coder", "PriorBox PriorBoxVar TargetBox > OutputBox", BoxCoder},
    {"box_clip", "", "Input ImInfo > Output", BoxClip},
    {"iou_similarity", "", "X Y", IouSimilarity},
    {"yolo_box", "yolo_box", "X ImgSize > Boxes Scores", YoloBox},
};

}  // namespace

Expr DecodeBoxes(const Expr& priors, const Expr& deltas, double extra, double max_log_growth) {
  const Expr size = BoxSize(priors, extra);
  const Expr centres = deltas.Slice(-1, 0, 2) * size + (LowCorner(priors) + size / 2);
  const Expr reach = Exp(Min(deltas.Slice(-1, 2, 2), max_log_growth)) * size / 2;
  return Concat({centres - reach, Affine(centres + reach, 1, -extra)}, -1);
}

Expr ImageOffsets(const Op& op, Op::Name boxes, Op::Name counts) {
  if (op.Has(counts)) return OffsetsOf(op.Input(counts));
  const Dim rows = op.Input(boxes).extent(0);
  const Expr offsets = op.scope().OffsetsOf(op.InputVariables(boxes)[0]);
  return offsets.defined() ? offsets : op.Extents({0, rows});
}

Family Boxes() { return {"Anchors and boxes", kRules}; }

}  // namespace skiff::import
