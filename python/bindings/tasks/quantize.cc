// Binds Quantize, Compare and their samples. skiff/_quantize.py wraps them.
#include "skiff/quantize.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "skiff/picture_samples.h"
#include "tasks/tasks.h"

namespace skiff::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

struct Samples {
  std::vector<Sample> all;
};

// The caller keeps the callable alive.
OnProgress ListenerFor(nb::handle callable) {
  if (callable.is_none()) return {};
  return [callable](std::string_view stage, double share) {
    SleepingIfExiting([&] {
      const nb::gil_scoped_acquire gil;
      callable(stage, share);
    });
  };
}

std::vector<Input> InputsOf(const nb::list& pictures) {
  std::vector<Input> inputs;
  for (const nb::handle picture : pictures) {
    if (nb::isinstance<Picture>(picture)) {
      inputs.emplace_back(nb::cast<const Picture&>(picture).image);
    } else if (nb::isinstance<Document>(picture)) {
      inputs.emplace_back(nb::cast<Document>(picture));
    } else {
      inputs.emplace_back(nb::cast<Path>(picture));
    }
  }
  return inputs;
}

PictureOptions MakePictureOptions(const Path& det, const Path& rec, const Path& keys,
                                  const Path& weights, int height, int width,
                                  const std::vector<float>& mean,
                                  const std::vector<float>& deviation, bool bgr, int max_samples,
                                  const Options& engine, nb::handle on_progress) {
  return {det,
          rec,
          keys,
          weights,
          {height, width, mean, deviation, bgr},
          max_samples,
          Interruptible(engine),
          ListenerFor(on_progress)};
}

// Each input is an array and its sequence offsets.
void AddSample(Samples& samples, const nb::list& arrays,
               const std::vector<std::vector<int64_t>>& offsets) {
  Sample sample;
  for (const nb::handle object : arrays) {
    const InputArray array(object, std::to_string(sample.size()));
    const std::vector<int64_t>& own = offsets.at(sample.size());
    Tensor& tensor = sample.emplace_back(array.dtype(), array.shape());
    array.CopyTo(tensor.raw());
    if (!own.empty()) tensor.set_lod({own});
  }
  samples.all.push_back(std::move(sample));
}

nb::tuple RunQuantize(const Path& model, const Path& target, const Samples& samples,
                      double max_error, const PictureOptions& options) {
  const QuantizeReport report = ResultWithoutGil([&] {
    return Quantize(model, target, samples.all,
                    {max_error, options.weights, options.engine, options.on_progress});
  });
  nb::list layers;
  for (const auto& [name, type, is_int8, work, error] : report.layers)
    layers.append(nb::make_tuple(name, type, is_int8, work, error));
  return nb::make_tuple(report.error, report.int8_work, layers, report.files);
}

nb::tuple RunCompare(const Path& model, const Path& other, const Samples& samples,
                     const PictureOptions& options) {
  const Comparison comparison = ResultWithoutGil([&] {
    return Compare(model, other, samples.all,
                   {options.weights, options.engine, options.on_progress});
  });
  nb::list outputs, layers;
  for (const auto& [name, error, agreement] : comparison.outputs)
    outputs.append(nb::make_tuple(name, error, agreement));
  for (const auto& [name, type, error, added] : comparison.layers)
    layers.append(nb::make_tuple(name, type, error, added));
  return nb::make_tuple(outputs, comparison.baseline_seconds, comparison.seconds, layers);
}

}  // namespace

void BindQuantize(nb::module_& module) {
  nb::class_<PictureOptions>(module, "SampleOptions")
      .def(nb::new_(&MakePictureOptions), "det"_a, "rec"_a, "keys"_a, "weights"_a, "height"_a,
           "width"_a, "mean"_a, "deviation"_a, "bgr"_a, "max_samples"_a, "engine"_a,
           "on_progress"_a.none());
  nb::class_<Samples>(module, "Samples")
      .def(nb::init<>())
      .def("add", &AddSample)
      .def_static("from_pictures", [](const Path& model, const nb::list& pictures,
                                      const PictureOptions& options) {
        const std::vector<Input> inputs = InputsOf(pictures);
        return Samples{ResultWithoutGil([&] { return PictureSamples(model, inputs, options); })};
      });
  module.def("quantize", &RunQuantize);
  module.def("default_max_error", [] { return QuantizeOptions().max_error; });
  module.def("compare", &RunCompare);
  module.def("compare_answers",
             [](const Path& model, const Path& other, const nb::list& pictures,
                const PictureOptions& options) -> nb::object {
               const std::vector<Input> inputs = InputsOf(pictures);
               const std::optional<Agreement> found =
                   ResultWithoutGil([&] { return CompareAnswers(model, other, inputs, options); });
               if (!found) return nb::none();
               return nb::make_tuple(found->unit, found->total, found->changed);
             });
}

}  // namespace skiff::python
