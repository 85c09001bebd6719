// Binds the parts of paddlelite.lite that reach the C++ adapter. skiff/lite.py has the rest.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <tuple>

#include "arrays.h"
#include "base/os/path.h"
#include "bindings.h"
#include "interpreter.h"
#include "lite/include/lite/api/paddle_api.h"
#include "skiff/error.h"

namespace skiff::python {
namespace {

namespace lite = paddle::lite_api;
using Path = std::filesystem::path;

// Calls `visit` with a value of each element type that Lite's tensors take, until it returns true.
template <typename Visit>
void VisitType(const Visit& visit) {
  if (!(visit(float{}) || visit(double{}) || visit(int64_t{}) || visit(int32_t{}) ||
        visit(int8_t{}) || visit(uint8_t{}) || visit(bool{}))) {
    throw Error("Lite's tensors hold float32, float64, int64, int32, int8, uint8 or bool");
  }
}

void Fill(lite::Tensor& tensor, nb::handle object) {
  const InputArray array(object, "the array");
  VisitType([&]<typename T>(T) {
    if (array.dtype() != DTypeOf<T>()) return false;
    tensor.Resize(array.shape());
    array.CopyTo(tensor.mutable_data<T>());
    return true;
  });
}

nb::object Read(const lite::Tensor& tensor) {
  // An unknown extent means that there is no result yet, which CopyToCpu will say.
  lite::shape_t shape = tensor.shape();
  for (int64_t& extent : shape) extent = std::max<int64_t>(extent, 0);
  Tensor copy;
  VisitType([&]<typename T>(T value) {
    if (tensor.precision() != lite::PrecisionOf(&value)) return false;
    copy.Reset(DTypeOf<T>(), shape);
    tensor.CopyToCpu(copy.data<T>());
    return true;
  });
  return ToNumpy(copy);
}

// The enumerations arrive as their numbers.
void SetDevices(lite::CxxConfig& config, const std::vector<std::tuple<int, int, int16_t>>& listed,
                int threads, int power_mode, int opencl_precision, const Path& opencl_folder) {
  std::vector<lite::Place> places;
  places.reserve(listed.size());
  for (const auto& [target, precision, device] : listed) {
    places.emplace_back(static_cast<lite::TargetType>(target),
                        static_cast<lite::PrecisionType>(precision), lite::DataLayoutType::kNCHW,
                        device);
  }
  config.set_valid_places(places);
  config.set_threads(threads);
  config.set_power_mode(static_cast<lite::PowerMode>(power_mode));
  config.set_opencl_precision(static_cast<lite::CLPrecisionType>(opencl_precision));
  config.set_opencl_binary_path_name(os::ToText(opencl_folder), "");
}

std::unique_ptr<lite::PaddlePredictor> Create(const lite::CxxConfig& config) {
  std::unique_ptr<lite::PaddlePredictor> predictor;
  WithoutGil([&] { predictor = std::make_unique<lite::PaddlePredictor>(config); });
  return predictor;
}

}  // namespace

void BindLiteApi(nb::module_& module) {
  nb::class_<lite::CxxConfig>(module, "LiteConfig")
      .def(nb::init<>())
      .def("set_files",
           [](lite::CxxConfig& c, const Path& folder, const Path& program, const Path& weights) {
             c.set_model_dir(os::ToText(folder));
             c.set_model_file(os::ToText(program));
             c.set_param_file(os::ToText(weights));
           })
      .def("set_buffers",
           [](lite::CxxConfig& c, const nb::bytes& program, const nb::bytes& weights) {
             c.set_model_buffer(program.c_str(), program.size(), weights.c_str(), weights.size());
           })
      .def("set_devices", &SetDevices);

  nb::class_<lite::Tensor>(module, "LiteTensor")
      .def("resize", &lite::Tensor::Resize)
      .def("shape", &lite::Tensor::shape)
      .def("precision", [](const lite::Tensor& t) { return static_cast<int>(t.precision()); })
      .def("lod", &lite::Tensor::lod)
      .def("set_lod", &lite::Tensor::SetLoD)
      .def("fill", &Fill)
      .def("read", &Read);

  using Predictor = lite::PaddlePredictor;
  nb::class_<Predictor>(module, "LitePredictor")
      .def_static("create", &Create)
      .def("input_names", &Predictor::GetInputNames)
      .def("output_names", &Predictor::GetOutputNames)
      .def("input", [](Predictor& p, int position) { return *p.GetInput(position); })
      .def("output", [](Predictor& p, int position) { return *p.GetOutput(position); })
      .def("run", [](Predictor& p) { WithoutGil([&] { p.Run(); }); })
      .def("version", &Predictor::GetVersion)
      .def("save", [](const Predictor& p, const Path& path, bool as_nb) {
        using enum lite::LiteModelType;
        WithoutGil(
            [&] { p.SaveOptimizedModel(os::ToText(path), as_nb ? kNaiveBuffer : kProtobuf); });
      });
}

}  // namespace skiff::python
