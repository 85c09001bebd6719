// Decides which loops run on the device, and lays out their bodies.
#include "backends/cuda/loop.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "backends/gpu/formulas.h"
#include "backends/gpu/storage_types.h"
#include "reference/evaluate.h"

namespace skiff::cuda {
namespace {

using runtime::Access;
using runtime::View;

bool HasFewAxes(const ir::Type& type) {
  return type.rank() - std::ranges::count(type.shape, 1) <= kLoopAxes;
}

bool HasInstructions(const ir::Node& node) {
  if (!gpu::IsStorable(node) || node.outputs.empty() || !HasFewAxes(*node.output()) ||
      (!node.epilogue.empty() && node.shape_before_epilogue != node.output()->shape)) {
    return false;
  }
  const bool on_floats = !node.inputs.empty() && node.inputs[0]->dtype == DType::kFloat32;
  if (const auto* op = node.As<ir::Elementwise>())
    return gpu::HasFormula(op->function.fn, on_floats);
  if (const auto* op = node.As<ir::TopK>()) return op->k == 1;
  if (const auto* op = node.As<ir::Reduce>()) {
    const auto is_long = [&](int axis) { return node.inputs[0]->shape[axis] != 1; };
    return op->kind != ir::Reduce::Kind::kProduct && std::ranges::count_if(op->axes, is_long) <= 1;
  }
  if (const auto* op = node.As<ir::Scatter>()) {
    // One thread applies all the updates of a line in turn.
    constexpr int64_t kMostUpdates = 64;
    using Combine = ir::Scatter::Combine;
    return (op->combine == Combine::kAssign || op->combine == Combine::kAdd) &&
           node.inputs[1]->shape[0].Typical() <= kMostUpdates;
  }
  if (node.As<ir::MatMul>() != nullptr || node.As<ir::Softmax>() != nullptr) return on_floats;
  return runtime::IsMovement(node) || node.As<ir::Cast>() != nullptr ||
         node.As<ir::Gather>() != nullptr || node.As<ir::Iota>() != nullptr ||
         node.As<ir::Extents>() != nullptr;
}

// Estimates a round's work at the typical shapes, in multiply-adds.
int64_t WorkOf(const ir::Node& node) {
  constexpr int64_t kOfElement = 8;
  if (runtime::IsMovement(node) || node.As<ir::Scatter>() != nullptr) return 0;
  return CountFlops(node).Typical() / 2 + kOfElement * ir::Volume(node.output()->shape).Typical();
}

View WholeOf(const runtime::Layout& layout, int storage) {
  return {layout.storages[storage], storage, 0, DenseStrides(layout.storages[storage].shape)};
}

// Lays out the graph so that each of its outputs has a dense storage, which `outputs` lists.
runtime::Layout LayOutBody(const ir::Node& loop, const ir::Graph& graph,
                           std::vector<int>& outputs) {
  using Kind = runtime::Storage::Kind;
  runtime::Partition partition;
  std::map<const ir::Value*, int> storages;
  for (const auto& node : graph.nodes) {
    if (!node->is_constant()) partition.nodes.push_back(node.get());
  }
  const auto number = [&](const ir::Value* value) {
    return storages.try_emplace(value, static_cast<int>(storages.size())).second;
  };
  const auto is_computed = [](const ir::Value* value) {
    return value->producer != nullptr && !value->is_constant;
  };
  for (const auto& input : graph.inputs) {
    if (number(input.get())) partition.inputs.push_back(input.get());
  }
  for (const ir::Value* output : graph.outputs) {
    if (is_computed(output) && number(output)) partition.outputs.push_back(output);
  }
  runtime::Layout layout = runtime::LayOut(partition, [](const ir::Node&) {
    return runtime::Needs{Access::kAny, Access::kAny, Access::kAny};
  });
  const auto add = [&](const runtime::Storage& storage) {
    layout.storages.push_back(storage);
    return static_cast<int>(layout.storages.size()) - 1;
  };
  for (const ir::Value* output : graph.outputs) {
    outputs.push_back(is_computed(output) ? storages.at(output) : add({*output, Kind::kOutput}));
    if (is_computed(output)) continue;
    const int source =
        output->is_constant ? add({*output, Kind::kConstant, 0, output}) : storages.at(output);
    layout.operations.push_back(
        {&loop, true, {WholeOf(layout, source)}, {WholeOf(layout, outputs.back())}});
  }
  return layout;
}

// Whether the state's next value can be written over its present one.
bool CanOverwrite(const runtime::Layout& layout, int state, int next) {
  const auto is_whole = [&](const View& view) {
    return view.offset == 0 && Satisfies(view, Access::kDense) &&
           ir::Volume(view.shape) == ir::Volume(layout.storages[view.storage].shape);
  };
  bool is_written = false;
  for (const runtime::Operation& operation : layout.operations) {
    const bool writes = std::ranges::count(operation.outputs, next, &View::storage) > 0;
    const bool scatters_in_place = writes && !is_written && !operation.is_copy &&
                                   operation.node->As<ir::Scatter>() != nullptr &&
                                   is_whole(operation.inputs[0]) && is_whole(operation.outputs[0]);
    is_written = is_written || writes;
    const auto reads = std::span(operation.inputs).subspan(scatters_in_place ? 1 : 0);
    if (is_written && std::ranges::count(reads, state, &View::storage) > 0) return false;
  }
  return true;
}

// Returns [K, N] weights as rows of K. An odd number of vectors to a row keeps adjacent rows in
// different banks of shared memory.
Tensor Transposed(const Tensor& weights) {
  const int64_t depth = weights.shape()[0];
  const int64_t columns = weights.shape()[1];
  const int64_t pitch = (CeilDiv(depth, 4) | 1) * 4;
  Tensor rows(DType::kFloat32, {columns + LoopBody::kMostBlocks, pitch});
  float* to = rows.data<float>();
  const float* from = weights.data<float>();
  std::fill_n(to, rows.size(), 0);
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t n = 0; n < columns; ++n) to[n * pitch + k] = from[k * columns + n];
  }
  return rows;
}

void AddOperation(const runtime::Operation& operation, const runtime::Layout& layout,
                  const Compiler& compiler, LoopBody& body) {
  const ir::Node& node = *operation.node;
  LoopBody::Operation& added = body.operations.emplace_back(
      LoopBody::Operation{operation.is_copy ? ir::Op(ir::Cast{}) : node.op,
                          operation.is_copy ? ir::Epilogue() : node.epilogue, operation.inputs,
                          operation.outputs, compiler.culprits.Add(RecordOf(operation, "cuda"))});
  if (std::holds_alternative<ir::MatMul>(added.op) && node.inputs[1]->is_constant &&
      node.inputs[1]->rank() == 2) {
    const Tensor rows = Transposed(reference::Evaluate(node.inputs[1]));
    const int index = static_cast<int>(body.arrays.size());
    const ir::Shape shape = {node.inputs[1]->shape[1], rows.shape()[1]};
    body.arrays.push_back({{DType::kFloat32, shape}, compiler.constants.Upload(rows), -1, index});
    added.inputs[1].storage = index;
    added.inputs[1].offset = 0;
    added.inputs[1].strides = {1, shape[1]};
    added.is_transposed = true;
  }
  for (const View& input : added.inputs) {
    if (input.storage >= std::ssize(layout.storages)) continue;
    const ir::Value* constant = layout.storages[input.storage].constant;
    void*& address = body.arrays[input.storage].constant;
    if (constant != nullptr && address == nullptr)
      address = compiler.constants.Upload(reference::Evaluate(constant));
  }
}

LoopBody CompileBody(const ir::Node& node, const Compiler& compiler) {
  const auto* recur = node.As<ir::Recur>();
  const ir::Graph& graph = *NestedOf(node.op)->graphs[0];
  LoopBody body = {
      .is_while = recur == nullptr,
      .reverse = recur != nullptr && recur->reverse,
      .states = recur != nullptr ? recur->states : static_cast<int>(node.outputs.size()),
      .sequences = recur != nullptr ? recur->sequences : 0};
  const runtime::Layout layout = LayOutBody(node, graph, body.outputs);
  // A While has its condition first, among the loop's inputs and among the body's outputs.
  const int skipped = body.is_while ? 1 : 0;
  for (int i = 0; i < std::ssize(layout.storages); ++i) {
    const bool is_invariant = i >= body.states + body.sequences && i < std::ssize(graph.inputs);
    body.arrays.push_back({layout.storages[i], nullptr, is_invariant ? skipped + i : -1, i});
  }
  for (int state = 0; state < body.states; ++state) {
    const int next = body.outputs[skipped + state];
    const bool is_condition = body.is_while && next == body.outputs[0];
    if (!is_condition && body.arrays[next].place == next && CanOverwrite(layout, state, next))
      body.arrays[next].place = state;
  }
  for (const runtime::Operation& operation : layout.operations)
    AddOperation(operation, layout, compiler, body);
  return body;
}

}  // namespace

bool CanLowerLoop(const ir::Node& node, const Queue& queue) {
  if (node.As<ir::While>() == nullptr && node.As<ir::Recur>() == nullptr) return false;
  const ir::Nested& nested = *NestedOf(node.op);
  const ir::Graph& graph = *nested.graphs[0];
  if (nested.end_symbol > nested.first_symbol || !graph.requirements.all().empty() ||
      node.outputs.empty() || !node.epilogue.empty() || !gpu::IsStorable(node) ||
      !std::ranges::all_of(graph.inputs, [](const auto& input) { return HasFewAxes(*input); }) ||
      !std::ranges::all_of(graph.outputs, [](const ir::Value* out) { return HasFewAxes(*out); })) {
    return false;
  }
  int64_t work = 0;
  size_t most_instructions = 1 + node.inputs.size() + 4 * graph.outputs.size();
  for (const auto& inner : graph.nodes) {
    if (inner->is_constant()) continue;
    if (!HasInstructions(*inner)) return false;
    work += WorkOf(*inner);
    // It may need a copy of each input and of its result, besides its own instructions.
    most_instructions += inner->inputs.size() + inner->epilogue.size() + 3;
  }
  // Beyond this, the interpreter is slower than the usual kernels under the host's control.
  constexpr int64_t kMostWork = 4'000'000;
  // Hopper's kernel is quicker for knowing that the instructions are in shared memory.
  return work <= kMostWork &&
         (!queue.hopper || most_instructions * sizeof(LoopInstruction) <
                               static_cast<size_t>(queue.shared_bytes) * 3 / 4);
}

Step LowerLoop(const ir::Node& node, const Compiler& compiler) {
  const auto body = std::make_shared<const LoopBody>(CompileBody(node, compiler));
  return {.launch =
              [body](Call& call) {
                const LoopProgram program = EncodeLoop(*body, call);
                call.joint != nullptr ? call.joint->loops.push_back(program)
                                      : Launch(call.queue, {&program, 1}, call.sink.fault);
              },
          .is_unbounded = body->is_while};
}

}  // namespace skiff::cuda
