// Imports the operators that reshape, transpose, join, split, pad or tile tensors.
#include <algorithm>
#include <array>

#include "import/ops/image.h"
#include "import/ops/releases.h"

namespace skiff::import {
namespace {

Expr Reshape(Op& op) {
  const Expr x = op.Input();
  Shape shape = op.Dims("ShapeTensor|Shape|shape");
  // An entry that is computed from shapes is a plain extent. One that is constant or comes from
  // data may also be a code: 0 copies the input's extent, and -1 takes what remains.
  const auto may_be_code = [&](const Dim& entry) {
    return entry.is_constant() || (op.scope().DependsOnData(entry) && !entry.IsNonNegative());
  };
  Dim known = 1;
  std::vector<Dim> codes = shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& code = codes[axis];
    if (!may_be_code(code)) {
      code = 1;
    } else if (axis < x.rank() && (x.size() != 0 || !ReshapesToZero(op))) {
      shape[axis] = ir::IfNegative(code - 1, x.extent(axis), code);
    }
    known = known * ir::IfNegative(code, 1, shape[axis]);
  }
  if (!std::ranges::all_of(codes, &Dim::IsNonNegative)) {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = ir::IfNegative(codes[axis], ir::FloorDiv(x.size(), known), shape[axis]);
  }
  // The sequence offsets stay even if the rows change, since another reshape may restore those.
  const Expr offsets = shape.empty() ? Expr() : op.scope().OffsetsOf(op.InputVariables("X")[0]);
  op.Set("Out", x.Reshape(shape), offsets);
  return {};
}

Expr Flatten(Op& op) {
  const Expr x = op.Input();
  if (x.rank() == 0) return x.Flat();
  return x.Merge(x.Axis(op.Int("start_axis", 1)), x.Axis(op.Int("stop_axis", 1)) + 1);
}

// Paddle leaves an axis alone unless its extent is 1, so the rank can depend on the request.
Expr Squeeze(Op& op) {
  Expr x = op.Input();
  if (x.rank() == 0) return x;
  const Axes listed = op.AxisList("axes|axis");
  Axes axes = listed.empty() ? x.AllAxes() : listed;
  for (int& axis : axes) axis = x.Axis(axis);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (std::ranges::count(axes, axis) == 0) continue;
    // The guess is the one that Paddle made when it inferred the program's shapes.
    const int64_t declared = op.DeclaredExtent("X", axis);
    const bool guess = declared == 1 || (declared == -1 && !listed.empty());
    if (op.scope().AssumeIsOne(x.extent(axis), guess, Format("the extent of axis {}", axis)))
      x = x.Squeeze(axis);
  }
  return x;
}

Expr Unsqueeze(Op& op) {
  Expr x = op.Input();
  for (int axis : op.AxisList("AxesTensorList|AxesTensor|axes|axis")) x = x.Unsqueeze(axis);
  return x;
}

Expr Concatenate(Op& op) {
  std::vector<Expr> parts = op.Inputs("X");
  for (Expr& part : parts) {
    if (part.rank() == 0) part = part.Flat();
  }
  return Concat(parts, op.Int("AxisTensor|axis", 0));
}

Expr Split(Op& op) {
  const Expr x = op.Input();
  const int axis = x.Axis(op.Int("AxisTensor|axis", 0));
  Shape sections = op.Dims("SectionsTensorList|sections");
  if (sections.empty()) {
    const int64_t count = std::ssize(op.OutputVariables("Out"));
    sections.assign(count, ir::FloorDiv(x.extent(axis), count));
  }
  // A section of -1 takes what remains. One that is computed from shapes is a plain extent.
  const auto resolved = [&](const Dim& section, const Dim& instead) {
    return section.is_constant() || op.scope().DependsOnData(section)
               ? ir::IfNegative(section, instead, section)
               : section;
  };
  Dim rest = x.extent(axis);
  for (const Dim& section : sections) rest = rest - resolved(section, 0);
  std::vector<Expr> parts;
  Dim start = 0;
  for (const Dim& section : sections) {
    parts.push_back(x.Slice(axis, start, resolved(section, rest)));
    start = start + parts.back().extent(axis);
  }
  op.builder().RequireEqual(x.extent(axis), start, "the extent to split");
  op.Set("Out", parts);
  return {};
}

ir::Pad::Mode PadMode(Op& op) {
  using enum ir::Pad::Mode;
  constexpr std::array kModes = {kConstant, kReflect, kReplicate, kReplicate, kCircular};
  return kModes[op.Choice("mode", {"constant", "reflect", "replicate", "edge", "circular"})];
}

// A negative padding crops. Reflected and repeated cells may come from the part that is cropped, so
// only a constant padding, which a convolution may absorb, can come last.
Expr PadOrCrop(Expr x, const ir::Pad& asked) {
  Check(std::ssize(asked.before) == x.rank() && asked.after.size() == asked.before.size(),
        "the padding does not fit a tensor of {} axes", x.rank());
  ir::Pad pad = asked;
  for (Shape* side : {&pad.before, &pad.after}) {
    for (Dim& amount : *side) amount = ir::IfNegative(amount, 0, amount);
  }
  const bool pads_last = pad.mode == ir::Pad::Mode::kConstant;
  if (!pads_last) x = x.Apply(pad);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim front = pad.before[axis] - asked.before[axis];
    const Dim back = pad.after[axis] - asked.after[axis];
    if (front != 0 || back != 0) x = x.Slice(axis, front, x.extent(axis) - front - back);
  }
  return pads_last ? x.Apply(pad) : x;
}

// pad2d lists the axes in order, and pad3d from the last one back.
template <int kSpatial>
Expr PadImage(Op& op) {
  const Expr x = op.Input().ExpectRank(kSpatial + 2);
  const Shape paddings = op.Dims("Paddings|paddings");
  Check(paddings.size() == size_t{2} * kSpatial, "there must be {} paddings", 2 * kSpatial);
  ir::Pad pad{Shape(x.rank(), 0), Shape(x.rank(), 0), PadMode(op), op.Float("pad_value|value", 0)};
  for (int i = 0; i < kSpatial; ++i) {
    const int axis = (op.ChannelsLast() ? 1 : 2) + (kSpatial == 2 ? i : kSpatial - 1 - i);
    pad.before[axis] = paddings[2 * i];
    pad.after[axis] = paddings[2 * i + 1];
  }
  // Paddle pads an image as a volume of depth 1. That axis is dropped, so that the passes see an
  // image.
  const int depth = op.ChannelsLast() ? 1 : 2;
  if (kSpatial == 3 && x.extent(depth) == 1 && pad.before[depth] == 0 && pad.after[depth] == 0) {
    pad.before.erase(pad.before.begin() + depth);
    pad.after.erase(pad.after.begin() + depth);
    return PadOrCrop(x.Squeeze(depth), pad).Unsqueeze(depth);
  }
  return PadOrCrop(x, pad);
}

Expr PadAll(Op& op) {
  const Expr x = op.Input();
  const Shape paddings = op.Dims("paddings");
  ir::Pad pad{.value = op.Float("pad_value", 0)};
  for (size_t i = 0; i < paddings.size(); ++i)
    (i % 2 == 0 ? pad.before : pad.after).push_back(paddings[i]);
  return PadOrCrop(x, pad);
}

Expr FlattenToMatrix(Op& op) {
  const Expr x = op.Input();
  const int split = ir::NormalizeAxis(op.Int("axis", 1), x.rank() + 1);
  return x.Merge(split, x.rank()).Merge(0, split);
}

Expr ExpandTo(Op& op, const Expr& operand, Shape shape) {
  const int rank = static_cast<int>(shape.size());
  const Expr x = operand.AlignedAt(rank - operand.rank(), rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis].is_constant() || op.scope().DependsOnData(shape[axis]))
      shape[axis] = ir::IfNegative(shape[axis], x.extent(axis), shape[axis]);
  }
  return x.Expand(shape);
}

Expr ExpandAs(Op& op) {
  const Expr other = op.Optional("Y|target_tensor");
  return ExpandTo(op, op.Input(), other.defined() ? other.shape() : op.Dims("target_shape"));
}

Expr Tile(Op& op) {
  Shape repeats = op.Dims(
      "RepeatTimes|repeat_times_tensor|repeat_times|ExpandTimes|expand_times_tensor|expand_times");
  const int rank = std::max(op.Input().rank(), static_cast<int>(repeats.size()));
  repeats.insert(repeats.begin(), rank - repeats.size(), 1);
  Expr x = op.Input().AlignedAt(rank - op.Input().rank(), rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (repeats[axis] == 1) continue;
    const Expr spread = x.Unsqueeze(axis);
    x = x.extent(axis) == 1
            ? x.Expand(x.ShapeWith(axis, repeats[axis]))
            : spread.Expand(spread.ShapeWith(axis, repeats[axis])).Merge(axis, axis + 2);
  }
  return x;
}

Expr BroadcastAll(Op& op) {
  std::vector<Expr> tensors = op.Inputs("X");
  Expr all = op.Fill({}, 0, DType::kBool);
  for (const Expr& x : tensors) all = all | x.Cast(DType::kBool);
  for (Expr& x : tensors) x = x.Expand(all.shape());
  op.Set("Out", tensors);
  return {};
}

Expr Unstack(Op& op) {
  const Expr x = op.Input();
  const int64_t axis = op.Int("axis", 0);
  std::vector<Expr> parts(op.OutputVariables("Out|Y").size());
  op.builder().RequireEqual(x.extent(axis), std::ssize(parts), "the extent to take apart");
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = x.At(axis, i);
  op.Set("Out|Y", parts);
  return {};
}

Expr ShuffleChannels(Op& op) {
  const Expr x = ImageInput(op, "X");
  const int64_t groups = op.Int("groups|group", 1);
  return ImageResult(op, x.Unmerge(-1, {groups, ir::FloorDiv(x.extent(-1), groups)})
                             .SwapLastAxes()
                             .Reshape(x.shape()));
}

Expr PixelShuffle(Op& op) {
  const Expr x = ImageInput(op, "X");
  const int64_t factor = PerAxis(op, "upscale_factor", 1)[0];
  const Dim cells = Dim(factor) * factor;
  const Expr by_cell =
      x.Unmerge(-1, {ir::FloorDiv(x.extent(-1), cells), cells}).SwapLastAxes().Reshape(x.shape());
  return ImageResult(op, by_cell.Apply(ir::DepthToSpace{{factor, factor}}));
}

Expr PixelUnshuffle(Op& op) {
  Expr x = ImageInput(op, "X").ExpectRank(4);
  const int64_t factor = op.Int("downscale_factor", 1);
  for (int axis : {2, 1}) x = x.Unmerge(axis, {ir::FloorDiv(x.extent(axis), factor), factor});
  return ImageResult(op, x.Transpose({0, 1, 3, 5, 2, 4}).Merge(3, 6));
}

Expr TemporalShift(Op& op) {
  const Expr x = ImageInput(op, "X");
  const int64_t frames = op.Int("seg_num");
  const Expr clips = x.Unmerge(0, {ir::FloorDiv(x.extent(0), frames), frames});
  const auto ratio = static_cast<float>(op.Float("shift_ratio", 0.25));
  const Dim delayed = ir::ScaleExtent(x.extent(-1), ratio);
  const Dim moved = ir::ScaleExtent(x.extent(-1), 2 * ratio);
  return ImageResult(
      op, Concat({clips.Slice(-1, 0, delayed).Pad(1, 1, 0).Slice(1, 0, frames),
                  clips.Slice(-1, delayed, moved - delayed).Pad(1, 0, 1).Slice(1, 1, frames),
                  clips.Slice(-1, moved, x.extent(-1) - moved)},
                 -1)
              .Reshape(x.shape()));
}

constexpr Rule kRules[] = {
    {"reshape reshape2", "reshape", "X Shape", Reshape},
    {"flatten_contiguous_range", "flatten", "X", Flatten},
    {"squeeze squeeze2", "squeeze", "X axis", Squeeze},
    {"unsqueeze unsqueeze2", "unsqueeze", "X axis", Unsqueeze},
    {"transpose transpose2", "transpose", "X",
     [](Op& op) { return op.Input().Transpose(op.AxisList("axis|perm")); }},
    {"concat", "concat", "X axis", Concatenate},
    {"stack", "stack", "X > Y", [](Op& op) { return Stack(op.Inputs("X"), op.Int("axis", 0)); }},
    {"split", "split", "X sections axis", Split},
    {"", "split_with_num", "X axis", Split},
    {"pad2d", "", "X", PadImage<2>},
    {"pad3d", "pad3d", "X Paddings", PadImage<3>},
    {"pad", "pad", "X pad_value", PadAll},
    {"flatten flatten2", "", "X", FlattenToMatrix},
    {"expand_v2", "expand", "X Shape",
     [](Op& op) { return ExpandTo(op, op.Input(), op.Dims("Shape|expand_shapes_tensor|shape")); }},
    {"expand_as_v2", "expand_as", "X Y", ExpandAs},
    {"tile expand", "tile", "X RepeatTimes", Tile},
    {"broadcast_tensors", "broadcast_tensors", "X", BroadcastAll},
    {"unstack unbind", "unstack unbind", "X", Unstack},
    {"channel_shuffle shuffle_channel", "channel_shuffle shuffle_channel", "X", ShuffleChannels},
    {"pixel_shuffle", "pixel_shuffle", "X", PixelShuffle},
    {"pixel_unshuffle", "pixel_unshuffle", "X", PixelUnshuffle},
    {"temporal_shift", "temporal_shift", "X", TemporalShift},
};

}  // namespace

Family Shaping() { return {"Shapes, joining and padding", kRules}; }

}  // namespace skiff::import
