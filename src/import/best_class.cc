#include "import/best_class.h"

#include "base/check.h"
#include "ir/builder.h"

namespace skiff::import {

void KeepBestClass(ImportedModel& model) {
  std::vector<TensorInfo>& outputs = model.signature.outputs;
  Check(!outputs.empty() && outputs[0].dtype == DType::kFloat32 && !outputs[0].shape.empty() &&
            model.sequence_outputs.empty(),
        "the best class needs a first output of float32 scores, without sequence offsets");
  const auto count = std::ssize(outputs);
  Ints shape = outputs[0].shape;
  shape.back() = 1;
  outputs = {{"score", DType::kFloat32, shape},
             {"class", DType::kInt64, shape},
             {"classes", DType::kInt64, {1}}};
  if (model.is_probe) return;

  ir::Graph& graph = model.graph;
  ir::Value* scores = graph.outputs[0];
  const int last = scores->rank() - 1;
  const auto* softmax = scores->From<ir::Softmax>();
  ir::Builder builder(graph);
  builder.set_origin("best class");
  const ir::Node* best = softmax != nullptr && softmax->axis == last
                             ? builder.AddNode(ir::BestClass{}, {scores->Operand(0)})
                             : builder.AddNode(ir::TopK{last, 1}, {scores});
  ir::Value* classes = builder.Extents({scores->shape[last]});
  const std::vector<ir::Value*> before = std::exchange(graph.outputs, {});
  for (ir::Value* output : before) --output->uses;
  graph.AddOutput(best->output(0));
  graph.AddOutput(best->output(1));
  graph.AddOutput(classes);
  // The buffers' next values follow the outputs.
  for (ir::Value* buffer : std::span(before).subspan(count)) graph.AddOutput(buffer);
  graph.RemoveUnusedNodes();
}

}  // namespace skiff::import
