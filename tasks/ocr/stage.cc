#include "ocr/stage.h"

#include <algorithm>

#include "base/os/path.h"
#include "file_log.h"
#include "ocr/geometry.h"
#include "preprocess/steps.h"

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
  Fail("{} cannot be the {}: {}", os::ToText(path), role, reason);
}

std::vector<Step> LoadedModel::Steps(const std::string& defaults) const {
  const std::vector<Step> usual = StepsOf({YAML::Load(defaults), "PaddleOCR's defaults:"});
  const std::vector<Step> own = OcrStepsOf(config);
  for (const Step& step : own) {
    if (std::ranges::count(usual, step.name, &Step::name) == 0)
      Refuse(fmt::format("Skiff does not know its step '{}'", step.name));
  }
  std::vector<Step> steps;
  for (const Step& step : usual) {
    const auto found = std::ranges::find(own, step.name, &Step::name);
    steps.push_back(found == own.end() ? step : *found);
  }
  return steps;
}

Recipe LoadedModel::RecipeOf(const std::vector<Step>& steps) const {
  return ReadRecipe(config, Suite::kOcr, steps);
}

void LoadedModel::ExpectPostProcess(const std::string& name) const {
  const std::string found = config["PostProcess"]["name"].TextOr(name);
  // A student is exported by itself, but with the settings of its distillation.
  if (found != name && found != "Distillation" + name)
    Refuse(fmt::format("its post-processing is '{}', not '{}'", found, name));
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

Tensor InputOf(const Image& page, const Quad& box, Size size, const Sampling& sampling) {
  const auto [width, height] = size;
  Tensor batch(DType::kFloat32, {1, 3, height, width});
  SampleRegions({{page.tensor(), MapOnto(box, width, height), 0, 0, width, height}}, sampling,
                batch);
  return batch;
}

BatchPolicy PolicyForLines(const Model& model) {
  // On a CPU, one line fills the multipliers and stays in a core's cache. This many pixels keep a
  // large GPU busy, and need a few hundred MB there.
  return {.budget = RunsOnDevice(model.options()) ? 2 << 20 : 0};
}

}  // namespace skiff::tasks
