#include "runtime/layout.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/integer.h"
#include "ir/axis_groups.h"
#include "ir/builder.h"

namespace skiff::runtime {
namespace {

// The stride of the innermost of `axes`, if together they step through memory as one axis would.
std::optional<ir::Dim> MergedStride(const View& view, const ir::Axes& axes) {
  for (size_t i = 1; i < axes.size(); ++i) {
    if (view.strides[axes[i - 1]] != view.strides[axes[i]] * view.shape[axes[i]]) return {};
  }
  return axes.empty() ? ir::Dim(1) : view.strides[axes.back()];
}

View WithShape(View view, const ir::Shape& shape) {
  view.shape = shape;
  view.strides = DenseStrides(shape);
  return view;
}

std::optional<View> Reshaped(const View& view, const ir::Shape& shape) {
  View result = WithShape(view, shape);
  if (Satisfies(view, Access::kDense)) return result;
  for (const ir::AxisGroup& group : ir::GroupAxes(view.shape, shape)) {
    std::optional<ir::Dim> stride = MergedStride(view, group.from);
    if (!stride) return {};
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      result.strides[*axis] = *stride;
      stride = *stride * shape[*axis];
    }
  }
  return result;
}

View Sliced(View view, const ir::Slice& slice) {
  view.offset = view.offset + slice.start * view.strides[slice.axis];
  view.shape[slice.axis] = slice.count;
  if (slice.count != 1) view.strides[slice.axis] = view.strides[slice.axis] * slice.step;
  return view;
}

bool IsView(const ir::Node& node) {
  return node.As<ir::Reshape>() != nullptr || node.As<ir::Transpose>() != nullptr ||
         node.As<ir::Slice>() != nullptr || node.As<ir::Expand>() != nullptr;
}

class Planner {
 public:
  Planner(const Partition& partition, const std::function<Needs(const ir::Node&)>& needs_of)
      : needs_of_(needs_of) {
    for (const auto& [input, output, axis, capacity] : partition.growths) {
      Storage storage = {*partition.inputs[input], Storage::Kind::kInput, input};
      storage.shape[axis] = capacity;
      View view = NewStorage(storage);
      view.shape = partition.inputs[input]->shape;
      views_[partition.inputs[input]] = view;
      view.shape = partition.outputs[output]->shape;
      homes_[partition.outputs[output]] = view;
    }
    for (int i = 0; i < std::ssize(partition.inputs); ++i) {
      if (views_.contains(partition.inputs[i])) continue;
      views_[partition.inputs[i]] = NewStorage({*partition.inputs[i], Storage::Kind::kInput, i});
    }
    for (int i = 0; i < std::ssize(partition.outputs); ++i) {
      if (homes_.contains(partition.outputs[i])) continue;
      homes_[partition.outputs[i]] = NewStorage({*partition.outputs[i], Storage::Kind::kOutput, i});
    }
    for (auto node = partition.nodes.rbegin(); node != partition.nodes.rend(); ++node) {
      OfferHomes(**node);
      for (const ir::Value* input : (*node)->inputs) readers_[input].push_back(*node);
    }
    for (const ir::Node* node : partition.nodes) {
      node_ = node;
      if (IsView(*node))
        Settle(node->output(), ViewThrough(*node));
      else if (node->As<ir::Concat>() != nullptr)
        Concatenate(*node);
      else
        Compute(*node);
    }
  }

  Layout Take() { return std::move(layout_); }

 private:
  View NewStorage(const Storage& storage) {
    layout_.storages.push_back(storage);
    return {storage, static_cast<int>(layout_.storages.size()) - 1, 0, DenseStrides(storage.shape)};
  }

  // Short rows would be mostly padding, and some readers would have to copy padded ones.
  View NewRows(const ir::Value& value, int multiple) {
    const ir::Dim width = value.rank() < 2 ? 0 : value.shape.back();
    const auto may_copy = [&](const ir::Node* reader) {
      return IsMovement(*reader) || needs_of_(*reader).inputs == Access::kDense;
    };
    if (!width.is_constant() || width.value() < multiple || width.value() % multiple == 0 ||
        std::ranges::any_of(readers_[&value], may_copy)) {
      return NewStorage({value});
    }
    Storage padded = {value};
    padded.shape.back() = RoundUp(width.value(), multiple);
    return Sliced(NewStorage(padded), {value.rank() - 1, 0, width});
  }

  std::vector<View> PartsOf(const ir::Node& concat) {
    const int axis = concat.As<ir::Concat>()->axis;
    if (!homes_.contains(concat.output())) homes_[concat.output()] = NewStorage({*concat.output()});
    std::vector<View> parts;
    ir::Dim start;
    for (const ir::Value* part : concat.inputs) {
      parts.push_back(Sliced(homes_.at(concat.output()), {axis, start, part->shape[axis]}));

      start = start + part->shape[axis];
    }
    return parts;
  }

  // Tells the producers of the node's inputs where to write them, so that no copy is needed. It is
  // called for the nodes in reverse order, so that a wish passes through several of them.
  void OfferHomes(const ir::Node& node) {
    const auto offer = [&](const ir::Value* value, const View& home) {
      if (!value->is_constant && !views_.contains(value) && Satisfies(home, Access::kRows))
        homes_.try_emplace(value, home);
    };
    if (node.As<ir::Concat>() != nullptr) {
      const std::vector<View> parts = PartsOf(node);
      for (size_t i = 0; i < parts.size(); ++i) offer(node.inputs[i], parts[i]);
    } else if (node.As<ir::Reshape>() != nullptr && homes_.contains(node.output())) {
      if (const auto home = Reshaped(homes_.at(node.output()), node.inputs[0]->shape))
        offer(node.inputs[0], *home);
    }
  }

  void Copy(const View& from, const View& to) {
    bool is_there = from.storage == to.storage && from.offset == to.offset;
    for (int axis = 0; is_there && axis < to.rank(); ++axis) {
      is_there = to.shape[axis] == 1 || from.strides[axis] == to.strides[axis];
    }
    if (!is_there) layout_.operations.push_back({node_, true, {from}, {to}});
  }

  View Read(const ir::Value* value, Access access) {
    if (!views_.contains(value))
      views_[value] = NewStorage({*value, Storage::Kind::kConstant, 0, value});
    View& view = views_.at(value);
    if (!Satisfies(view, access)) {
      const View dense = NewStorage({*value});
      Copy(view, dense);
      view = dense;
    }
    return view;
  }

  // Records that the value lies at `view`, and copies it if it is wanted elsewhere.
  void Settle(const ir::Value* value, const View& view) {
    const auto home = homes_.find(value);
    if (home != homes_.end()) Copy(view, home->second);
    views_[value] = home != homes_.end() ? home->second : view;
  }

  View ViewThrough(const ir::Node& node) {
    const ir::Shape& shape = node.output()->shape;
    View view = Read(node.inputs[0], Access::kAny);
    if (node.As<ir::Reshape>() != nullptr) {
      const auto reshaped = Reshaped(view, shape);
      return reshaped ? *reshaped : WithShape(Read(node.inputs[0], Access::kDense), shape);
    }
    if (const auto* transpose = node.As<ir::Transpose>())
      view.strides = ir::Permute(view.strides, transpose->order);
    else if (const auto* slice = node.As<ir::Slice>())
      view = Sliced(view, *slice);
    else
      view = Expanded(view, shape);
    view.shape = shape;
    return view;
  }

  void Concatenate(const ir::Node& node) {
    const std::vector<View> parts = PartsOf(node);
    for (size_t i = 0; i < parts.size(); ++i) Copy(Read(node.inputs[i], Access::kAny), parts[i]);
    views_[node.output()] = homes_.at(node.output());
  }

  void Compute(const ir::Node& node) {
    const Needs needs = needs_of_(node);
    if (needs.is_skipped) return Settle(node.output(), Read(node.inputs[0], Access::kAny));
    Operation operation{&node};
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      operation.inputs.push_back(
          Read(node.inputs[i], i < node.arity ? needs.inputs : needs.epilogue));
    }
    for (const auto& output : node.outputs) {
      const auto home = homes_.find(output.get());
      const bool fits = home != homes_.end() && Satisfies(home->second, needs.outputs);
      operation.outputs.push_back(fits ? home->second : NewRows(*output, needs.row_multiple));
    }
    layout_.operations.push_back(operation);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      Settle(node.outputs[i].get(), operation.outputs[i]);
  }

  const std::function<Needs(const ir::Node&)>& needs_of_;
  Layout layout_;
  std::unordered_map<const ir::Value*, View> homes_;  // Where a value is wanted.
  std::unordered_map<const ir::Value*, View> views_;  // Where it is.
  std::unordered_map<const ir::Value*, std::vector<const ir::Node*>> readers_;
  const ir::Node* node_ = nullptr;
};

}  // namespace

bool IsMovement(const ir::Node& node) { return IsView(node) || node.As<ir::Concat>() != nullptr; }

bool Satisfies(const View& view, Access access) {
  if (access == Access::kAny || view.rank() == 0) return true;
  if (view.shape.back() != 1 && view.strides.back() != 1) return false;
  if (access == Access::kLastAxis) return true;
  ir::Axes axes = ir::NonUnitAxes(view.shape);
  if (access == Access::kRows && view.shape.back() != 1) axes.pop_back();
  const auto stride = MergedStride(view, axes);
  if (!stride || access == Access::kDense) return stride == 1;
  return axes.empty() || (*stride - view.shape.back()).IsNonNegative();
}

View Expanded(View view, const ir::Shape& shape) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == shape[axis]) continue;
    view.strides[axis] = ir::IfNegative(view.shape[axis] - 2, 0, view.strides[axis]);
  }
  view.shape = shape;
  return view;
}

Layout LayOut(const Partition& partition, const std::function<Needs(const ir::Node&)>& needs_of) {
  return Planner(partition, needs_of).Take();
}

StepRecord RecordOf(const Operation& operation, std::string_view device, std::string_view kernel) {
  if (!operation.is_copy) return {*operation.node, device, kernel};
  ir::Value source{operation.inputs[0]};
  ir::Node copy{ir::Reshape{}, {&source}};
  copy.outputs.push_back(std::make_unique<ir::Value>(source));
  copy.origin = operation.node->origin;
  return {copy, device, "copy"};
}

}  // namespace skiff::runtime
