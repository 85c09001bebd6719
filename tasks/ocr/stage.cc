#include "ocr/stage.h"

#include <algorithm>

#include "file_log.h"

namespace skiff::tasks {

LoadedModel::LoadedModel(const std::filesystem::path& path, std::string_view role,
                         const Options& options)
    : path(path), role(role), config(ReadConfig(path)), model(Model::Load(path, options)) {
  FileLog::Note(model.files());
  const std::vector<TensorInfo>& inputs = model.inputs();
  if (inputs.size() != 1 || inputs[0].dtype != DType::kFloat32 || inputs[0].shape.size() != 4 ||
      (inputs[0].shape[1] != 3 && inputs[0].shape[1] != -1))
    Refuse("it does not take just one batch of colour images");
  if (model.outputs().empty() || model.has_buffers()) Refuse("it keeps state, or has no output");
}

void LoadedModel::Refuse(std::string_view reason) const {
  Fail("{} cannot be the {}: {}", path.string(), role, reason);
}

std::vector<Step> LoadedModel::Steps(std::initializer_list<std::string_view> known) const {
  std::vector<Step> steps;
  for (const Step& step : StepsOf(config["PreProcess"]["transform_ops"])) {
    if (step.name == "KeepKeys" || step.name == "ToCHWImage" || step.name.ends_with("LabelEncode"))
      continue;
    if (std::ranges::count(known, step.name) == 0)
      Refuse(fmt::format("Skiff does not know its step '{}'", step.name));
    steps.push_back(step);
  }
  return steps;
}

void LoadedModel::ExpectPostProcess(std::string_view name) const {
  const Setting found = config["PostProcess"]["name"];
  if (found && found.Text() != name)
    Refuse(fmt::format("its post-processing is '{}', not '{}'", found.Text(), name));
}

Sampling SymmetricSampling() {
  constexpr float kScale = 2.0F / 255;
  return {.channels = {2, 1, 0}, .scale = {kScale, kScale, kScale}, .shift = {-1, -1, -1}};
}

void SetColourOrder(const Setting& step, Sampling& sampling) {
  const std::string mode = step["img_mode"].TextOr("RGB");
  Check(mode == "RGB" || mode == "BGR", "{} is '{}', not RGB or BGR", step["img_mode"].path(),
        mode);
  sampling.channels = mode == "RGB" ? std::array{0, 1, 2} : std::array{2, 1, 0};
}

int64_t CountClasses(const ImageModel& model, int width, int height) {
  Image blank(1, 1);
  std::fill_n(blank.data(), 3, 255);
  const std::shared_ptr<const Tensor> picture = model.Upload(blank);
  int64_t classes = 0;
  ImageRequest request;
  request.region.picture = *picture;
  request.width = width;
  request.height = height;
  request.take = [&](const std::vector<Tensor>& outputs, int, int) {
    classes = *outputs[2].data<int64_t>();
  };
  model.Run(Call(), {&request, 1});
  return classes;
}

BatchPolicy PolicyForLines(const Model& model) {
  // On a CPU, one line fills the multipliers and stays in a core's cache. This many pixels keep a
  // large GPU busy, and need a few hundred MB there.
  return {.budget = RunsOnDevice(model.options()) ? 2 << 20 : 0};
}

}  // namespace skiff::tasks
