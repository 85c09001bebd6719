// Binds the native API. skiff/_model.py wraps it as skiff.Model.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <memory>
#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "interpreter.h"
#include "session_pool.h"
#include "skiff/skiff.h"

namespace skiff::python {
namespace {

using namespace nb::literals;

template <typename T>
T Choose(const std::string& option, const std::string& name,
         const std::map<std::string, T>& choices) {
  if (const auto found = choices.find(name); found != choices.end()) return found->second;
  std::string message = "the " + option + " '" + name + "' is none of:";
  for (const auto& choice : choices) message += " " + choice.first;
  throw Error(message);
}

Options MakeOptions(const std::vector<std::string>& devices, const std::string& precision,
                    int threads, bool optimize, int gpu, const std::string& cores,
                    const std::string& cache_folder, size_t memory_limit, double time_limit) {
  Options options;
  options.precision = Choose<Precision>(
      "precision", precision,
      {{"fp32", Precision::kFp32}, {"half", Precision::kHalf}, {"bf16", Precision::kBf16}});
  if (devices.empty()) throw Error("the list of devices is empty");
  for (const std::string& device : devices) {
    options.device = Choose<Device>("device", device,
                                    {{"cpu", Device::kCpu},
                                     {"cuda", Device::kCuda},
                                     {"opencl", Device::kOpenCl},
                                     {"npu", Device::kNpu},
                                     {"reference", Device::kReference}});
    if (devices.size() > 1) options.places.push_back({options.device, options.precision});
  }
  options.cores = Choose<Cores>("choice of cores", cores,
                                {{"any", Cores::kAny},
                                 {"big", Cores::kBig},
                                 {"little", Cores::kLittle},
                                 {"fastest", Cores::kFastest}});
  options.cache_folder = cache_folder;
  options.threads = threads;
  options.optimize = optimize;
  options.gpu = gpu;
  options.memory_limit = memory_limit;
  options.time_limit = time_limit;
  options.should_stop = IsInterrupted;
  return options;
}

struct Sequences {
  nb::object rows;
  std::vector<int64_t> offsets;
};

template <typename Load>
std::unique_ptr<SessionPool> LoadWithoutGil(const Load& load) {
  std::unique_ptr<SessionPool> pool;
  WithoutGil([&] { pool = std::make_unique<SessionPool>(load()); });
  return pool;
}

nb::list Run(SessionPool& pool, const nb::tuple& objects) {
  const std::vector<TensorInfo>& declared = pool.model().inputs();
  std::vector<InputArray> arrays;
  std::vector<Tensor> inputs(objects.size());
  arrays.reserve(inputs.size());
  for (size_t i = 0; i < std::min(inputs.size(), declared.size()); ++i) {
    const nb::handle object = objects[i];
    const auto* sequences =
        nb::isinstance<Sequences>(object) ? nb::inst_ptr<Sequences>(object) : nullptr;
    arrays.emplace_back(sequences ? sequences->rows : object, declared[i].name);
    inputs[i] = arrays.back().ToTensor();
    if (sequences) inputs[i].set_lod({sequences->offsets});
  }
  nb::list results;
  for (Tensor& output : pool.Run(inputs)) results.append(ToNumpy(std::move(output)));
  return results;
}

}  // namespace

void BindNativeApi(nb::module_& module) {
  module.attr("version") = Version();
  module.def("gpu_count", &GpuCount);

  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("dtype", [](const TensorInfo& info) { return NameOf(info.dtype); })
      .def_prop_ro("shape", [](const TensorInfo& info) { return nb::tuple(nb::cast(info.shape)); })
      .def("__repr__", [](nb::handle info) {
        return nb::str("TensorInfo({0.name!r}, {0.dtype}, {0.shape})").format(info);
      });

  nb::class_<Sequences>(module, "Sequences")
      .def(nb::init<nb::object, std::vector<int64_t>>(), "rows"_a, "offsets"_a)
      .def_ro("rows", &Sequences::rows)
      .def_ro("offsets", &Sequences::offsets);

  nb::class_<Options>(module, "Options")
      .def(nb::new_(&MakeOptions), "devices"_a, "precision"_a, "threads"_a, "optimize"_a, "gpu"_a,
           "cores"_a, "cache_folder"_a, "memory_limit"_a, "time_limit"_a);

  using Path = std::filesystem::path;
  nb::class_<SessionPool>(module, "Engine")
      .def_static("load",
                  [](const Path& path, const Options& options) {
                    return LoadWithoutGil([&] { return Model::Load(path, options); });
                  })
      .def_static("load_files",
                  [](const Path& program, const Path& weights, const Options& options) {
                    return LoadWithoutGil([&] { return Model::Load(program, weights, options); });
                  })
      .def_static("from_memory",
                  [](const nb::bytes& program, const nb::bytes& weights, const Options& options) {
                    const std::string_view program_bytes(program.c_str(), program.size());
                    const std::string_view weight_bytes(weights.c_str(), weights.size());
                    return LoadWithoutGil(
                        [&] { return Model::FromMemory(program_bytes, weight_bytes, options); });
                  })
      .def_prop_ro("inputs", [](const SessionPool& pool) { return pool.model().inputs(); })
      .def_prop_ro("outputs", [](const SessionPool& pool) { return pool.model().outputs(); })
      .def_prop_ro("files", [](const SessionPool& pool) { return pool.model().files(); })
      .def_prop_ro("has_buffers",
                   [](const SessionPool& pool) { return pool.model().has_buffers(); })
      .def("seed", &SessionPool::Seed)
      .def("run", &Run)
      .def("reset_buffers", &SessionPool::ResetBuffers)
      .def("release_memory", &SessionPool::ReleaseMemory)
      .def("take_trim_delay", &SessionPool::TakeTrimDelay)
      .def("trim", &SessionPool::Trim);
}

}  // namespace skiff::python
