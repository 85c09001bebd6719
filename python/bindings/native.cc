// Binds the native API. skiff/_model.py wraps it as skiff.Model.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <memory>
#include <utility>

#include "arrays.h"
#include "bindings.h"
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
                    const std::string& cache_folder) {
  Options options;
  options.precision = Choose<Precision>("precision", precision,
                                        {{"fp32", Precision::kFp32}, {"half", Precision::kHalf}});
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
  return options;
}

struct Sequences {
  nb::object rows;
  std::vector<int64_t> offsets;
};

// Holds a model and a pool of sessions, which grows to the number of threads that run it at once.
class Engine {
 public:
  explicit Engine(Model model) : model_(std::move(model)) {}
  Engine(Engine&&) = default;

  const Model& model() const { return model_; }

  void Limit(size_t bytes, double seconds) {
    options_ = {.memory_limit = bytes, .time_limit = seconds};
  }

  nb::list Run(const nb::tuple& objects) {
    const std::vector<TensorInfo>& declared = model_.inputs();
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

    const Loan session = Borrow();
    const std::vector<Tensor>* outputs = nullptr;
    {
      const nb::gil_scoped_release unlocked;
      outputs = &session->Run(inputs);
    }
    nb::list results;
    for (const Tensor& output : *outputs) results.append(ToNumpy(output));
    return results;
  }

 private:
  struct GiveBack {
    void operator()(Session* session) const { engine->idle_.emplace_back(session); }
    Engine* engine;
  };
  using Loan = std::unique_ptr<Session, GiveBack>;

  Loan Borrow() {
    if (idle_.empty()) idle_.push_back(std::make_unique<Session>(model_, options_));
    Loan loan(idle_.back().release(), {this});
    idle_.pop_back();
    return loan;
  }

  Model model_;
  SessionOptions options_;
  // The GIL guards this. A mutex could be left locked by a fork.
  std::vector<std::unique_ptr<Session>> idle_;
};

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
      .def(nb::init<nb::object, std::vector<int64_t>>(), "rows"_a, "offsets"_a);

  nb::class_<Options>(module, "Options")
      .def(nb::new_(&MakeOptions), "devices"_a, "precision"_a, "threads"_a, "optimize"_a, "gpu"_a,
           "cores"_a = "any", "cache_folder"_a = "");

  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  using Path = std::filesystem::path;
  nb::class_<Engine>(module, "Engine")
      .def_static(
          "load",
          [](const Path& path, const Options& options) {
            return Engine(Model::Load(path, options));
          },
          Unlocked())
      .def_static(
          "load_files",
          [](const Path& program, const Path& weights, const Options& options) {
            return Engine(Model::Load(program, weights, options));
          },
          Unlocked())
      .def_static("from_memory",
                  [](const nb::bytes& program, const nb::bytes& weights, const Options& options) {
                    const std::string_view program_bytes(program.c_str(), program.size());
                    const std::string_view weight_bytes(weights.c_str(), weights.size());
                    const nb::gil_scoped_release unlocked;
                    return Engine(Model::FromMemory(program_bytes, weight_bytes, options));
                  })
      .def_prop_ro("inputs", [](const Engine& engine) { return engine.model().inputs(); })
      .def_prop_ro("outputs", [](const Engine& engine) { return engine.model().outputs(); })
      .def_prop_ro("files", [](const Engine& engine) { return engine.model().files(); })
      .def("limit", &Engine::Limit)
      .def("run", &Engine::Run);
}

}  // namespace skiff::python
