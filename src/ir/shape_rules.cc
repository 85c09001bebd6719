#include "ir/shape_rules.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/dtype.h"

namespace skiff::ir {
namespace {

// This is far above any real stride, dilation or window, and low enough that their products fit 64
// bits.
constexpr int64_t kMaxWindowValue = 1 << 20;
constexpr int64_t kMaxPadding = 1 << 30;
// This limits the samples along each side of a region's bin. Real models take 2.
constexpr int64_t kMaxSamples = 256;

using Types = std::vector<Type>;

class Rules {
 public:
  Rules(std::span<Value* const> inputs, Builder& builder) : in_(inputs), b_(builder) {}

  Types operator()(const Constant& op) { return {{op.dtype, NonNegative(ToShape(op.shape))}}; }
  Types operator()(const Extents& op) { return {{op.dtype, ToShape(op.shape)}}; }
  Types operator()(const ReadExtents&) { return {}; }
  Types operator()(const Iota& op) { return {{op.dtype, NonNegative({op.count})}}; }

  Types operator()(const Random& op) {
    Check(IsFloat(op.dtype), "random numbers must be floats, not {}", NameOf(op.dtype));
    for (const Value* parameter : in_)
      SameShape(parameter->shape, op.shape, "a parameter's extent");
    return {{op.dtype, NonNegative(op.shape)}};
  }

  Types operator()(const Elementwise& op) {
    const Fn fn = op.function.fn;
    Check(std::ssize(in_) == ArityOf(fn), "{} takes {} operands", NameOf(fn), ArityOf(fn));
    if (fn == Fn::kSelect) Check(in_[0]->dtype == DType::kBool, "the condition must be bool");
    SameType(in_.subspan(fn == Fn::kSelect ? 1 : 0));
    Shape shape = in_[0]->shape;
    for (const Value* other : in_.subspan(1)) shape = BroadcastShapes(shape, other->shape);
    return {{IsComparison(fn) ? DType::kBool : in_.back()->dtype, shape}};
  }

  Types operator()(const Cast& op) { return {{op.to, x().shape}}; }

  Types operator()(const Dequantize& op) {
    b_.RequireEqual(Volume(in_[1]->shape), x().shape[op.axis], "the number of scales");
    return {{DType::kFloat32, x().shape}};
  }

  Types operator()(const Reshape& op) {
    b_.RequireEqual(Volume(x().shape), Volume(op.shape), "the number of elements to reshape");
    return Result(NonNegative(op.shape));
  }

  Types operator()(const Transpose& op) { return Result(Permute(x().shape, op.order)); }

  Types operator()(const Slice& op) {
    Check(op.step != 0, "a slice's step is zero");
    const Dim last = op.start + (op.count - 1) * op.step;
    const Dim& lowest = op.step > 0 ? op.start : last;
    const Dim& highest = op.step > 0 ? last : op.start;
    // An empty slice may start anywhere.
    b_.RequireAtLeast(IfNegative(op.count - 1, 0, lowest), 0, "the slice's first index");
    b_.RequireAtLeast(x().shape[op.axis], IfNegative(op.count - 1, 0, highest + 1),
                      "the sliced extent");
    return Result(WithExtent(op.axis, op.count));
  }

  Types operator()(const Expand& op) {
    BroadcastsTo(x().shape, op.shape);
    return Result(NonNegative(op.shape));
  }

  Types operator()(const Concat& op) {
    SameType(in_);
    Shape shape = WithExtent(op.axis, 0);
    for (const Value* part : in_) {
      Check(part->rank() == x().rank(), "the parts have {} and {} axes", x().rank(), part->rank());
      for (int axis = 0; axis < part->rank(); ++axis) {
        if (axis == op.axis) {
          shape[axis] = shape[axis] + part->shape[axis];
        } else {
          b_.RequireEqual(part->shape[axis], shape[axis], "an extent of a part to concatenate");
          if (part->shape[axis].is_constant()) shape[axis] = part->shape[axis];
        }
      }
    }
    return Result(shape);
  }

  Types operator()(const Pad& op) {
    Check(std::ssize(op.before) == x().rank() && std::ssize(op.after) == x().rank(),
          "the padding does not fit a tensor of {} axes", x().rank());
    Shape shape = x().shape;
    for (int axis = 0; axis < x().rank(); ++axis) {
      for (const Dim& pad : {op.before[axis], op.after[axis]}) {
        b_.RequireAtLeast(pad, 0, "the padding");
        if (pad != 0 && op.mode != Pad::Mode::kConstant) {
          b_.RequireAtLeast(shape[axis], op.mode == Pad::Mode::kReflect ? pad + 1 : Dim(1),
                            "the padded extent");
        }
      }
      shape[axis] = shape[axis] + op.before[axis] + op.after[axis];
    }
    return Result(shape);
  }

  Types operator()(const DepthToSpace& op) {
    Shape shape = Image(ToShape(op.block), FloorDiv(x().shape.back(), Volume(op.block)));
    for (size_t i = 1; i <= op.block.size(); ++i) shape[i] = shape[i] * x().shape[i];
    b_.RequireEqual(x().shape.back(), shape.back() * Volume(op.block), "the number of channels");
    return Result(shape);
  }

  Types operator()(const Gather& op) {
    Check(IsIndex(in_[1]->dtype), "indices must be int32 or int64, not {}", NameOf(in_[1]->dtype));
    Shape shape = x().shape;
    shape.insert(shape.erase(shape.begin() + op.axis), in_[1]->shape.begin(), in_[1]->shape.end());
    return Result(shape);
  }

  Types operator()(const Scatter& op) {
    Check(IsIndex(in_[1]->dtype) && in_[1]->rank() == 1, "indices must be a vector of integers");
    SameType(std::array{in_[0], in_[2]});
    SameShape(in_[2]->shape, WithExtent(op.axis, in_[1]->shape[0]), "an extent of the updates");
    return {x()};
  }

  Types operator()(const Conv& op) {
    SameType(in_);
    const Value& weights = *in_[1];
    Check(weights.rank() == x().rank() && x().rank() >= 3,
          "the input has {} axes and the weights have {}", x().rank(), weights.rank());
    Check(op.groups > 0, "the number of groups is {}", op.groups);
    Slides(op.window);
    for (int i = 2; i < weights.rank(); ++i) {
      b_.RequireEqual(weights.shape[i], op.window.size[i - 2], "the kernel's size");
    }
    b_.RequireEqual(x().shape.back(), weights.shape[1] * op.groups, "the number of input channels");
    b_.RequireEqual(weights.shape[0], FloorDiv(weights.shape[0], op.groups) * op.groups,
                    "the number of filters");
    return Result(Image(op.window.output, weights.shape[0]));
  }

  Types operator()(const Pool& op) {
    Slides(op.window);
    return Result(Image(op.window.output, x().shape.back()));
  }

  Types operator()(const AdaptivePool& op) { return Resampled(op.output); }

  Types operator()(const Resize& op) {
    Check(op.scale.empty() || op.scale.size() == op.output.size(),
          "there must be a scale for each axis");
    for (double scale : op.scale)
      Check(scale > 1e-6 && scale < 1e6, "the scale {} is out of range", scale);
    return Resampled(op.output);
  }

  Types operator()(const MatMul&) {
    SameType(in_);
    const Shape& left = x().shape;
    const Shape& right = in_[1]->shape;
    b_.RequireEqual(left.back(), right[right.size() - 2], "the inner extent of the product");
    Shape shape = WithExtent(x().rank() - 1, right.back());
    if (right.size() > 2) {
      std::ranges::copy(
          BroadcastShapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}),
          shape.begin());
    }
    return Result(shape);
  }

  Types operator()(const Attention&) {
    SameType(in_);
    const Shape& q = x().shape;
    const Shape& k = in_[1]->shape;
    const Shape& v = in_[2]->shape;
    for (int axis : {0, 1, 3}) b_.RequireEqual(k[axis], q[axis], "an extent of the keys");
    for (int axis : {0, 1, 2}) b_.RequireEqual(v[axis], k[axis], "an extent of the values");
    if (in_.size() > 3) BroadcastsTo(in_[3]->shape, {q[0], q[1], q[2], k[2]});
    return Result({q[0], q[2], q[1], v[3]});
  }

  Types operator()(const Inverse&) {
    Check(x().rank() >= 2, "only a matrix has an inverse");
    b_.RequireEqual(x().shape.back(), x().shape[x().rank() - 2], "the width of a square matrix");
    return {x()};
  }

  Types operator()(const LinearAlgebra& op) {
    using enum LinearAlgebra::Kind;
    Check(x().rank() >= 2, "a matrix must have 2 axes or more, not {}", x().rank());
    Check(IsFloat(x().dtype), "the matrix must be of floats, not {}", NameOf(x().dtype));
    SameType(in_);
    const Dim& m = x().shape[x().rank() - 2];
    const Dim& n = x().shape.back();
    const Dim k = Min(m, n);
    const auto each = [&](const Shape& extents) {
      Type type{x().dtype, {x().shape.begin(), x().shape.end() - 2}};
      type.shape.insert(type.shape.end(), extents.begin(), extents.end());
      return type;
    };
    const Dim& columns = op.full ? m : k;
    if (op.kind == kLu) return {x(), {DType::kInt32, each({k}).shape}};
    if (op.kind == kQr) return {each({m, columns}), each({columns, n})};
    if (op.kind == kSvd) return {each({m, columns}), each({k}), each({op.full ? n : k, n})};
    b_.RequireEqual(n, m, "the width of a square matrix");
    if (op.kind == kEigh) return {each({n}), x()};
    if (op.kind == kCholesky) return {x()};
    Check(in_[1]->rank() > 0, "the right-hand side is a scalar");
    SameShape(in_[1]->shape, each({n, in_[1]->shape.back()}).shape,
              "an extent of the right-hand side");
    return {*in_[1]};
  }

  Types operator()(const Fourier& op) {
    using enum Fourier::Kind;
    const int line_rank = op.kind == kFromReal ? 1 : 2;
    Check(IsFloat(x().dtype) && x().rank() >= line_rank, "there is no line of floats to transform");
    b_.RequireAtLeast(op.size, 1, "the number of points to transform");
    const auto with = [&](const Shape& line) {
      Shape shape(x().shape.begin(), x().shape.end() - line_rank);
      shape.insert(shape.end(), line.begin(), line.end());
      return shape;
    };
    const Shape real = with({op.size});
    const Shape complex = with({op.kind == kForward ? op.size : FloorDiv(op.size, 2) + 1, 2});
    SameShape(x().shape, op.kind == kFromReal ? real : complex, "an extent to transform");
    return Result(op.kind == kToReal ? real : complex);
  }

  Types operator()(const Reduce& op) {
    Shape shape = x().shape;
    for (int axis : op.axes) shape[axis] = 1;
    return Result(shape);
  }

  Types operator()(const Scan&) { return {x()}; }
  Types operator()(const Softmax&) { return {x()}; }

  Types operator()(const BestClass&) { return (*this)(TopK{x().rank() - 1, 1}); }

  Types operator()(const LayerNorm&) {
    Check(x().rank() > 0, "a scalar cannot be normalised");
    return {x()};
  }

  Types operator()(const TopK& op) {
    b_.RequireAtLeast(x().shape[op.axis], op.k, "the extent to take the top k of");
    const Shape shape = WithExtent(op.axis, op.k);
    return {{x().dtype, shape}, {DType::kInt64, shape}};
  }

  Types operator()(const Search&) {
    SameType(in_);
    Check(x().rank() == 2 && in_[1]->rank() == 2, "the operands must have 2 axes");
    b_.RequireEqual(in_[1]->shape[0], x().shape[0], "the number of lines of values");
    return {{DType::kInt64, in_[1]->shape}};
  }

  Types operator()(const Nms& op) {
    const Shape& boxes = x().shape;
    const Shape& scores = in_[1]->shape;
    Check(boxes.size() == 3 && scores.size() == 3, "boxes and scores must have 3 axes");
    SameType(in_);
    Check(x().dtype == DType::kFloat32, "boxes must be float32");
    const bool are_polygons = boxes[2] == 8 || boxes[2] == 16 || boxes[2] == 24 || boxes[2] == 32;
    const Dim coordinates = are_polygons ? boxes[2] : Dim(4);
    b_.RequireEqual(boxes[2], coordinates, "the number of coordinates");
    b_.RequireEqual(scores[0], boxes[0], "the scores' batch size");
    b_.RequireEqual(scores[2], boxes[1], "the number of scores for each class");
    const auto limited = [](const Dim& count, int64_t limit) {
      return limit < 0 ? count : Min(count, limit);
    };
    const Dim bound = boxes[0] * limited(scores[1] * limited(boxes[1], op.candidates), op.keep);
    return {{DType::kFloat32, {bound, coordinates + 2}},
            {DType::kInt32, {bound, 1}},
            {DType::kInt32, {boxes[0]}}};
  }

  Types operator()(const MatrixNms& op) {
    Types types = (*this)(op.limits);
    b_.RequireEqual(x().shape[2], 4, "the number of coordinates");
    return types;
  }

  Types operator()(const SamplePoints&) {
    constexpr size_t kStep = SamplePoints::kOperandsOfLevel;
    Check(in_.size() % kStep == 0 && in_.size() <= kStep * SamplePoints::kMostLevels &&
              x().dtype == DType::kFloat32 && x().rank() == 5 && in_[1]->rank() == 4,
          "the operands are not levels of float32 images");
    SameType(in_);
    const Shape& first = x().shape;
    const Dim& queries = in_[1]->shape[2];
    for (size_t i = 0; i < in_.size(); ++i) {
      const Value* leader = in_[i % kStep == 0 ? i : i - i % kStep + 1];
      Check(leader->rank() == (i % kStep == 0 ? 5 : 4), "a level has {} axes", leader->rank());
      const Shape& own = leader->shape;
      SameShape(in_[i]->shape,
                i % kStep == 0 ? Shape{first[0], first[1], own[2], own[3], first[4]}
                               : Shape{first[0], first[1], queries, own[3]},
                "an extent of the images or the points");
    }
    return Result({first[0], queries, first[1], first[4]});
  }

  Types operator()(const RegionPool& op) {
    Check(x().rank() == 4 && in_[2]->rank() == 1, "the images must have 4 axes");
    SameType(in_.first(2));
    SameShape(in_[1]->shape, {in_[2]->shape[0], 4}, "an extent of the boxes");
    Check(op.samples <= kMaxSamples, "{} samples are too many", op.samples);
    Shape shape = Resampled({op.height, op.width})[0].shape;
    shape[0] = in_[2]->shape[0];
    return Result(shape);
  }

  Types operator()(const If& op) {
    IsCondition(x());
    Types types;
    for (size_t i = 0; i < op.shapes.size(); ++i)
      types.push_back({op.graphs[0]->outputs[i]->dtype, op.shapes[i]});
    return types;
  }

  Types operator()(const Custom& op) {
    Types types;
    for (size_t i = 0; i < op.shapes.size(); ++i) types.push_back({op.dtypes[i], op.shapes[i]});
    return types;
  }

  Types operator()(const While& op) {
    IsCondition(x());
    const Graph& body = *op.graphs[0];
    Types types;
    for (size_t i = 0; i < op.shapes.size(); ++i)
      types.push_back({body.inputs[i]->dtype, op.shapes[i]});
    return types;
  }

  Types operator()(const Recur& op) {
    const Dim& steps = in_[op.states]->shape[0];
    for (const Value* sequence : in_.subspan(op.states, op.sequences))
      b_.RequireEqual(sequence->shape[0], steps, "the length of a sequence");
    Types types;
    for (const Value* output : op.graphs[0]->outputs) {
      const bool is_state = std::ssize(types) < op.states;
      Type& type = types.emplace_back(is_state ? *in_[types.size()] : *output);
      if (is_state) {
        Check(output->dtype == type.dtype, "a state changes its element type");
        SameShape(output->shape, type.shape, "an extent of the next state");
      } else {
        type.shape.insert(type.shape.begin(), steps);
      }
    }
    return types;
  }

 private:
  const Type& x() const { return *in_[0]; }
  Types Result(Shape shape) const { return {{x().dtype, std::move(shape)}}; }

  static void SameType(std::span<Value* const> values) {
    for (const Value* value : values) {
      Check(value->dtype == values[0]->dtype, "the operands are {} and {}",
            NameOf(values[0]->dtype), NameOf(value->dtype));
    }
  }

  void SameShape(const Shape& shape, const Shape& expected, std::string_view subject) {
    Check(shape.size() == expected.size(), "an operand has {} axes, but must have {}", shape.size(),
          expected.size());
    for (size_t axis = 0; axis < shape.size(); ++axis)
      b_.RequireEqual(shape[axis], expected[axis], subject);
  }

  static void IsCondition(const Type& type) {
    Check(type.dtype == DType::kBool && type.rank() == 0, "a condition must be one bool");
  }

  Shape NonNegative(Shape shape) {
    for (const Dim& extent : shape) b_.RequireAtLeast(extent, 0, "an extent of the result");
    return shape;
  }

  Shape WithExtent(int axis, const Dim& extent) {
    b_.RequireAtLeast(extent, 0, "an extent of the result");
    Shape shape = x().shape;
    shape.at(axis) = extent;
    return shape;
  }

  void BroadcastsTo(const Shape& shape, const Shape& target) {
    Check(shape.size() == target.size(), "the operands have {} and {} axes", shape.size(),
          target.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      b_.Require(shape[axis], Requirement::Relation::kEqualOrOne, target[axis],
                 "an operand's extent");
    }
  }

  Shape BroadcastShapes(const Shape& a, const Shape& b) {
    Shape shape = a;
    for (size_t axis = 0; axis < std::min(a.size(), b.size()); ++axis)
      shape[axis] = Broadcast(a[axis], b[axis]);
    BroadcastsTo(a, shape);
    BroadcastsTo(b, shape);
    return shape;
  }

  Shape Image(const Shape& spatial, const Dim& channels) {
    Check(std::ssize(spatial) + 2 == x().rank(), "the input has {} axes, but must have {}",
          x().rank(), spatial.size() + 2);
    Shape shape = {x().shape[0]};
    for (const Dim& extent : spatial) {
      b_.RequireAtLeast(extent, 1, "the input is too small: the result's height or width");
      shape.push_back(extent);
    }
    shape.push_back(channels);
    return shape;
  }

  Types Resampled(const Shape& output) {
    Check(x().rank() >= 3, "the input has only {} axes", x().rank());
    for (int axis = 1; axis + 1 < x().rank(); ++axis)
      b_.RequireAtLeast(x().shape[axis], 1, "the input's height or width");
    return Result(Image(output, x().shape.back()));
  }

  void Slides(const Window& window) {
    Check(x().rank() >= 3, "the input has only {} axes", x().rank());
    const size_t spatial = x().rank() - 2;
    for (const Ints* values : {&window.size, &window.stride, &window.dilation}) {
      const bool sane =
          std::ranges::all_of(*values, [](int64_t v) { return v > 0 && v <= kMaxWindowValue; });
      if (!sane || values->size() != spatial || window.pad_before.size() != spatial) {
        Fail("{} is no size, stride or dilation for {} spatial axes", ToString(*values), spatial);
      }
    }
    for (const Dim& pad : window.pad_before) {
      b_.RequireAtLeast(pad, -kMaxPadding, "the padding");
      b_.RequireAtLeast(kMaxPadding, pad, "the limit on padding");
    }
  }

  std::span<Value* const> in_;
  Builder& b_;
};

}  // namespace

std::vector<Type> InferTypes(const Op& op, std::span<Value* const> inputs, Builder& builder) {
  return std::visit(Rules(inputs, builder), op);
}

}  // namespace skiff::ir
