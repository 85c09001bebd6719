// Binds BatchedModel, on which `skiff serve` runs tensors.
#include "skiff/batched_model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arrays.h"
#include "interpreter.h"
#include "tasks/stop.h"
#include "tasks/tasks.h"

namespace skiff::python {
namespace {

using ArrayWithLod = std::pair<nb::object, std::vector<std::vector<int64_t>>>;

BatchedModel Load(const std::filesystem::path& path, Options options) {
  options.should_stop = IsInterrupted;
  return ResultWithoutGil([&] { return BatchedModel(Model::Load(path, options)); });
}

std::vector<ArrayWithLod> Run(const BatchedModel& model, const std::vector<ArrayWithLod>& given,
                              const Stop& stop) {
  std::vector<InputArray> arrays;
  std::vector<Tensor> inputs;
  for (const auto& [array, lod] : given) {
    arrays.emplace_back(array, model.model().inputs().at(inputs.size()).name);
    inputs.emplace_back(arrays.back().ToTensor()).set_lod(lod);
  }
  std::vector<ArrayWithLod> results;
  for (const Tensor& output :
       ResultWithoutGil([&] { return model.Run(inputs, [&] { return stop.IsSet(); }); }))
    results.emplace_back(ToNumpy(output), output.lod());
  return results;
}

}  // namespace

void BindBatchedModel(nb::module_& module) {
  nb::class_<BatchedModel>(module, "BatchedModel")
      .def(nb::new_(&Load))
      .def_prop_ro("inputs", [](const BatchedModel& self) { return self.model().inputs(); })
      .def_prop_ro("outputs", [](const BatchedModel& self) { return self.model().outputs(); })
      .def_prop_ro("concurrency", &BatchedModel::concurrency)
      .def_prop_ro("runs", &BatchedModel::runs)
      .def("run", &Run);
}

}  // namespace skiff::python
