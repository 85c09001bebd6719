#include <algorithm>
#include <functional>

#include "import/op.h"

namespace skiff::import {
namespace {

Expr Reshape(Op& op) {
  const Expr x = op.Input();
  Shape shape = op.Dims("ShapeTensor|Shape|shape");
  Dim known = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && axis < x.rank()) shape[axis] = x.extent(axis);
    if (shape[axis] != -1) known = known * shape[axis];
  }
  if (const auto inferred = std::ranges::find(shape, Dim(-1)); inferred != shape.end())
    *inferred = ir::FloorDiv(x.size(), known);
  return x.Reshape(shape);
}

Expr Flatten(Op& op) {
  const Expr x = op.Input();
  if (x.rank() == 0) return x.Flat();
  return x.Merge(x.Axis(op.Int("start_axis", 1)), x.Axis(op.Int("stop_axis", 1)) + 1);
}

Expr Squeeze(Op& op) {
  Expr x = op.Input();
  if (x.rank() == 0) return x;
  Axes axes = op.AxisList("axes|axis");
  if (axes.empty()) axes = x.AllAxes();
  for (int& axis : axes) axis = x.Axis(axis);
  // Paddle leaves an axis alone unless its extent is 1, so the rank would depend on the input. The
  // declared shape settles it.
  const std::optional<Ints>& declared =
      op.scope().program().variables[op.InputVariables("X")[0]].shape;
  const bool is_declared = declared && std::ssize(*declared) == x.rank();
  const bool listed = !op.AxisList("axes|axis").empty();
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (std::ranges::count(axes, axis) == 0) continue;
    const Dim& extent = x.extent(axis);
    const int64_t expected = extent.is_constant() ? extent.value()
                             : is_declared        ? (*declared)[axis]
                                                  : -1;
    if (expected == 1 || (listed && !extent.is_constant())) x = x.Squeeze(axis);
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
  Dim rest = x.extent(axis);
  for (const Dim& section : sections) rest = section == -1 ? rest : rest - section;
  std::vector<Expr> parts;
  Dim start = 0;
  for (const Dim& section : sections) {
    parts.push_back(x.Slice(axis, start, section == -1 ? rest : section));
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
  // An image is padded as a volume of depth 1. The passes should see the image.
  const int depth = op.ChannelsLast() ? 1 : 2;
  if (kSpatial == 3 && x.extent(depth) == 1 && pad.before[depth] == 0 && pad.after[depth] == 0) {
    pad.before.erase(pad.before.begin() + depth);
    pad.after.erase(pad.after.begin() + depth);
    return x.Squeeze(depth).Apply(pad).Unsqueeze(depth);
  }
  return x.Apply(pad);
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
};

}  // namespace

Family Shaping() { return {"Shapes, joining and padding", kRules}; }

}  // namespace skiff::import
