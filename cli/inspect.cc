// The `skiff inspect` command, which prints a model's inputs, outputs, operators and plan.
#include "arguments.h"
#include "console.h"

namespace skiff::cli {
namespace {

void PrintTensors(std::string_view heading, const std::vector<TensorInfo>& tensors) {
  Rows rows;
  for (const TensorInfo& tensor : tensors) {
    rows.push_back({std::to_string(rows.size()), tensor.name, std::string(NameOf(tensor.dtype)),
                    ShapeText(tensor.shape)});
  }
  fmt::print("{}\n", heading);
  PrintTable("><<<", rows);
}

void PrintOperators(const Model& model) {
  Rows rows;
  int total = 0;
  for (const auto& [type, count] : model.operators()) {
    rows.push_back({std::to_string(count), type});
    total += count;
  }
  fmt::print("Operators: {} of {} types\n", total, rows.size());
  PrintTable("><", rows);
}

void PrintPlan(const Model& model) {
  Rows rows = {{"step", "device", "kernel", "result", "from"}};
  for (const StepInfo& step : model.steps()) {
    rows.push_back(
        {std::to_string(rows.size() - 1), step.device, step.kernel, step.shape, step.origin});
  }
  fmt::print("Plan: {} steps\n", rows.size() - 1);
  PrintTable("><<<<", rows);
}

}  // namespace

void Inspect(const Arguments& arguments) {
  const Model model = arguments.LoadModel();
  PrintTensors("Inputs", model.inputs());
  PrintTensors("Outputs", model.outputs());
  PrintOperators(model);
  PrintPlan(model);
}

}  // namespace skiff::cli
