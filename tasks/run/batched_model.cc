#include "skiff/batched_model.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <span>
#include <utility>

#include "errors.h"
#include "run/batcher.h"

namespace skiff {
namespace {

// The input elements and the calls that a merged run may have.
struct Merging {
  int64_t elements;
  int calls;
};
constexpr Merging kOnDevice = {8 << 20, 32};
// A CPU gains only if a run is mostly spent on reading weights, as with a few tokens or features.
constexpr Merging kOnCpu = {256, 16};

struct TensorRequest : tasks::Request {
  const std::vector<Tensor>* inputs = nullptr;
  std::vector<Tensor> outputs = {};

  int64_t rows() const { return inputs->front().shape()[0]; }
};

TensorRequest& AsTensors(tasks::Request* request) { return *static_cast<TensorRequest*>(request); }

bool ConsistOfRows(const std::vector<Tensor>& inputs) {
  const auto has_rows = [&](const Tensor& input) {
    return input.size() > 0 && !input.shape().empty() && !input.on_gpu() && input.lod().empty() &&
           input.shape()[0] == inputs[0].shape()[0];
  };
  return !inputs.empty() && std::ranges::all_of(inputs, has_rows);
}

std::vector<int64_t> WithRows(std::vector<int64_t> shape, int64_t rows) {
  shape[0] = rows;
  return shape;
}

void RunAlone(tasks::Lane& lane, TensorRequest& request) {
  // What one caller has left in the buffers must not reach the next.
  if (lane.session.model().has_buffers()) lane.session.ResetBuffers();
  request.outputs = lane.session.Run(*request.inputs);
}

void RunMerged(tasks::Lane& lane, std::span<tasks::Request* const> requests) {
  int64_t rows = 0;
  for (tasks::Request* request : requests) rows += AsTensors(request).rows();
  const std::vector<Tensor>& first = *AsTensors(requests[0]).inputs;
  lane.inputs.resize(first.size());
  for (size_t i = 0; i < first.size(); ++i) {
    lane.inputs[i].Reset(first[i].dtype(), WithRows(first[i].shape(), rows));
    auto* next = static_cast<std::byte*>(lane.inputs[i].raw());
    for (tasks::Request* request : requests) {
      const Tensor& part = (*AsTensors(request).inputs)[i];
      part.CopyTo(next);
      next += part.bytes();
    }
  }
  const std::vector<Tensor>& outputs = lane.session.Run(lane.inputs);
  // These shapes may have had the model compiled anew. The batcher then runs the calls one by one.
  tasks::Check(lane.session.keeps_rows_apart(), "the model may mix its rows");
  int64_t start = 0;
  for (tasks::Request* each : requests) {
    TensorRequest& request = AsTensors(each);
    request.outputs.clear();
    for (const Tensor& whole : outputs) {
      const int64_t extent = whole.shape()[0] / rows * request.rows();
      Tensor& part = request.outputs.emplace_back(whole.dtype(), WithRows(whole.shape(), extent));
      const size_t offset = whole.bytes() / rows * start;
      part.CopyFrom(static_cast<const std::byte*>(whole.raw()) + offset);
    }
    start += request.rows();
  }
}

Merging ChooseMerging(const Model& model) {
  if (!Session(model, {.threads = 1}).keeps_rows_apart()) return {0, 1};
  return tasks::RunsOnDevice(model.options()) ? kOnDevice : kOnCpu;
}

}  // namespace

struct BatchedModel::Impl {
  explicit Impl(const Model& model)
      : merging(ChooseMerging(model)),
        slots(tasks::MakeSlots(model)),
        batcher(model, slots,
                {.budget = merging.elements, .memory_limit = model.options().memory_limit},
                [this](tasks::Lane& lane, std::span<tasks::Request* const> requests) {
                  requests.size() == 1 ? RunAlone(lane, AsTensors(requests[0]))
                                       : RunMerged(lane, requests);
                  ++runs;
                }) {}

  Merging merging;
  std::shared_ptr<tasks::Slots> slots;
  std::atomic<int64_t> runs = 0;
  tasks::Batcher batcher;
};

BatchedModel::BatchedModel(const Model& model) : impl_(std::make_shared<Impl>(model)) {}

const Model& BatchedModel::model() const { return impl_->batcher.model(); }

std::vector<Tensor> BatchedModel::Run(const std::vector<Tensor>& inputs,
                                      const ShouldStop& should_stop) const {
  const Merging& merging = impl_->merging;
  TensorRequest request;
  request.inputs = &inputs;
  request.cost = merging.elements + 1;  // With this, it fits in no batch but its own.
  if (ConsistOfRows(inputs)) {
    int64_t elements = 0;
    for (const Tensor& input : inputs) {
      elements += input.size();
      request.shape.push_back(static_cast<int64_t>(input.dtype()));
      request.shape.push_back(std::ssize(input.shape()));
      request.shape.insert(request.shape.end(), input.shape().begin() + 1, input.shape().end());
    }
    request.cost = std::max(elements, merging.elements / merging.calls);
  }
  impl_->batcher.Run(tasks::Call(should_stop), std::array<tasks::Request*, 1>{&request});
  return std::move(request.outputs);
}

int BatchedModel::concurrency() const { return impl_->slots->count() + 2 * impl_->merging.calls; }

int64_t BatchedModel::runs() const { return impl_->runs; }

}  // namespace skiff
