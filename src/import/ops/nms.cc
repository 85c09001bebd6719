// Imports non-maximum suppression (NMS), and the region proposals that are made with it.
#include <cmath>

#include "import/ops/boxes.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

struct Detections {
  Expr rows;  // Each row holds a label, a score and a box.
  Expr indices;
  Expr counts;  // This is the number of rows of each image.
};

Detections Detect(Op& op, ir::Op primitive, const Expr& boxes, const Expr& scores) {
  const std::vector<Expr> found = boxes.ApplyAll(std::move(primitive), {scores});
  const Dim count = op.scope().ReadExtents(found[2].Sum(0), true)[0];
  return {found[0].Slice(0, 0, count), found[1].Slice(0, 0, count), found[2]};
}

ir::Nms ReadLimits(Op& op) {
  return {op.Int("background_label", 0),
          static_cast<float>(op.Float("score_threshold")),
          op.Int("nms_top_k"),
          static_cast<float>(op.Float("nms_threshold", 0.3)),
          static_cast<float>(op.Float("nms_eta", 1)),
          op.Int("keep_top_k"),
          op.Flag("normalized", true)};
}

// Runs NMS on the boxes [M, C, 4] and scores [M, C] of all images together. Each class of each
// image is treated as an image of its own, and the rows come ordered by image, class and box.
Detections DetectWithClassBoxes(Op& op, ir::Nms nms, const Expr& boxes, const Expr& scores) {
  const Expr offsets = ImageOffsets(op, "BBoxes", "RoisNum");
  const Dim images = offsets.extent(0) - 1;
  const Dim& count = scores.extent(0);
  const Dim& classes = scores.extent(1);
  const Expr is_own =
      Equal(SequenceOfEachRow(offsets, count), scores.Iota(images).AlignedAt(0, 3)) &
      Not(Equal(scores.Iota(classes), Dim(std::exchange(nms.background, -1)))).Unsqueeze(1);
  const Expr candidates =
      Select(is_own, scores.SwapLastAxes(), -kInfinity).Merge(0, 2).Unsqueeze(1);
  const Detections each = Detect(
      op, nms, boxes.MoveAxis(1, 0).Expand({images, classes, count, 4}).Merge(0, 2), candidates);

  const Expr none = op.Fill({images * classes * count}, -kInfinity, scores.dtype());
  Expr kept = Scatter(none, each.indices.Flat(), each.rows.At(1, 1));
  if (nms.keep >= 0) {
    const Expr of_image = kept.Reshape({images, classes * count});
    const Ranked best = TopK(of_image, 1, ir::Min(nms.keep, classes * count));
    kept = Scatter(none, FlatPlaces(of_image, best.indices, 1), best.values);
  }
  const Expr places = TruePlaces(op, kept > -kInfinity);
  const Expr label = Binary(Fn::kMod, places / count, classes);
  const Expr index = Binary(Fn::kMod, places, count) * classes + label;
  const Expr rows = Concat({Stack({label.Cast(scores.dtype()), kept.Gather(places)}, 1),
                            boxes.Merge(0, 2).Gather(index)},
                           1);
  return {rows, index.Unsqueeze(1).Cast(DType::kInt32),
          CountEach(places / (classes * count), images).Cast(DType::kInt32)};
}

Expr MulticlassNms(Op& op) {
  // The number of coordinates tells boxes from polygons.
  const Expr boxes = op.StaticInput("BBoxes", 2);
  const Expr scores = op.Input("Scores");
  const Detections found = scores.rank() == 2
                               ? DetectWithClassBoxes(op, ReadLimits(op), boxes, scores)
                               : Detect(op, ReadLimits(op), boxes, scores);
  op.Set("Index", found.indices);
  op.Set("NmsRoisNum", found.counts);
  Expr rows = found.rows;
  if (op.OutputVariables("Index").empty()) {  // In this form, no detection gives [[-1]].
    const Dim count = rows.extent(0);
    rows = rows.Pad(0, 0, 1, -1)
               .Slice(0, 0, ir::Max(count, 1))
               .Slice(1, 0, ir::IfNegative(count - 1, 1, rows.extent(1)));
  }
  op.Set("Out", rows, op.type() == "multiclass_nms3" ? Expr() : OffsetsOf(found.counts));
  return {};
}

Expr MatrixNms(Op& op) {
  const ir::MatrixNms nms{ReadLimits(op), static_cast<float>(op.Float("post_threshold", 0)),
                          op.Flag("use_gaussian"),
                          static_cast<float>(op.Float("gaussian_sigma", 2))};
  const Detections found = Detect(op, nms, op.Input("BBoxes"), op.Input("Scores"));
  op.Set("Index", found.indices);
  op.Set("RoisNum", found.counts);
  return found.rows;
}

// The input's boxes are already sorted, best first.
Expr PlainNms(Op& op) {
  const Expr given = op.Input("Boxes").ExpectRank(2).Cast(DType::kFloat32);
  // Unlike the other kinds of NMS, this one lets no box without a finite area suppress another or
  // be suppressed. Such a box is replaced by one that is apart from all, even from its like.
  const Expr size = BoxSize(given, 0);
  const Expr boxes = Select(((size > 0) & (size < kInfinity)).Reduce(Reduction::kMin, {1}), given,
                            op.Constant(std::vector<double>{1, 1, -1, -1}) * kInfinity);
  const ir::Nms nms{
      .score_threshold = -kInfinity,
      .overlap_threshold = static_cast<float>(op.Float("iou_threshold|threshold", 1))};
  return Detect(op, nms, boxes.Unsqueeze(0), op.Fill({1, 1, boxes.extent(0)}, 0, DType::kFloat32))
      .indices.Flat()
      .Cast(DType::kInt64);
}

// Tells whether each of the boxes [N, M, 4] is large enough to propose.
Expr IsProposable(Op& op, const Expr& boxes, const Expr& image, double extra) {
  const Expr size = BoxSize(boxes, extra);
  // The first version measures in the pixels of the image before it was resized.
  const Expr measured = op.Has("ImInfo")
                            ? BoxSize(boxes, 0) / op.Input("ImInfo").Slice(1, 2, 1).Unsqueeze(1) + 1
                            : size;
  Expr fits = measured >= std::max(op.Float("min_size"), 1.0);
  if (extra != 0) fits = fits & (LowCorner(boxes) + size / 2 <= image);
  return fits.At(-1, 0) & fits.At(-1, 1);
}

Expr Propose(Op& op) {
  const double extra = op.Flag("pixel_offset", true) ? 1 : 0;
  const Expr all_scores = op.Input("Scores").ExpectRank(4).MoveAxis(1, -1).Merge(1, 4);
  const Dim& images = all_scores.extent(0);
  const Dim& count = all_scores.extent(1);
  const int64_t limit = op.Int("pre_nms_topN|pre_nms_top_n");
  const Ranked best = TopK(all_scores, 1, limit > 0 ? ir::Min(limit, count) : count);
  const auto of_best = [&](Op::Name name) {
    return op.Input(name).Reshape({count, 4}).Gather(best.indices);
  };
  const Expr deltas = op.Input("BboxDeltas")
                          .MoveAxis(1, -1)
                          .Reshape({images * count, 4})
                          .Gather(FlatPlaces(all_scores, best.indices, 1));
  const Expr image = op.Input("ImInfo|ImShape").ExpectRank(2).Slice(1, 1, 2, -1).Unsqueeze(1);
  Expr boxes = ClipBoxes(
      DecodeBoxes(of_best("Anchors"), deltas * of_best("Variances"), extra, std::log(1000.0 / 16)),
      image - extra);

  // An image without a proposal gets one of zeros.
  const Expr fits = IsProposable(op, boxes, image, extra);
  const Expr is_filler = Not(fits.Reduce(Reduction::kMax, {1})) & Equal(fits.Positions(1), 0);
  const Expr scores = Select(is_filler, boxes.Like(0), Select(fits, best.values, -kInfinity));
  boxes = Select(fits.Unsqueeze(-1), boxes, 0);

  const auto overlap = static_cast<float>(op.Float("nms_thresh"));
  const int64_t keep = op.Int("post_nms_topN|post_nms_top_n");
  const ir::Nms nms{-1,
                    -kInfinity,
                    -1,
                    overlap > 0 ? overlap : kInfinity,
                    static_cast<float>(op.Float("eta", 1)),
                    overlap > 0 && keep > 0 ? keep : -1,
                    extra == 0};
  const Detections found = Detect(op, nms, boxes, scores.Unsqueeze(1));
  const Expr offsets = op.Has("ImInfo") ? OffsetsOf(found.counts) : Expr();
  op.Set("RpnRois", found.rows.Slice(1, 2, 4), offsets);
  op.Set("RpnRoiProbs", found.rows.Slice(1, 1, 1), offsets);
  op.Set("RpnRoisNum", found.counts);
  return {};
}

constexpr Rule kRules[] = {
    {"multiclass_nms multiclass_nms2 multiclass_nms3", "multiclass_nms3",
     "BBoxes Scores RoisNum > Out Index NmsRoisNum", MulticlassNms},
    {"matrix_nms", "matrix_nms", "BBoxes Scores > Out Index RoisNum", MatrixNms},
    {"nms", "nms", "Boxes > KeepBoxesIdxs", PlainNms},
    {"generate_proposals generate_proposals_v2", "generate_proposals",
     "Scores BboxDeltas ImShape Anchors Variances > RpnRois RpnRoiProbs RpnRoisNum", Propose},
};

}  // namespace

Family NmsAndProposals() { return {"NMS and proposals", kRules}; }

}  // namespace skiff::import
