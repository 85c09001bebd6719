// Implements paddle::lite::Predictor (cxx_api.h) on Paddle-Lite's public predictor.

#include "base/os/path.h"
#include "lite/api/cxx_api.h"
#include "skiff/error.h"

namespace paddle::lite {

DeviceInfo& DeviceInfo::Global() {
  thread_local DeviceInfo settings;
  return settings;
}

void Predictor::Build(const std::string& folder, const std::string& model_file,
                      const std::string& param_file, const std::vector<Place>& places,
                      const std::vector<std::string>&, lite_api::LiteModelType type) {
  lite_api::CxxConfig config;
  // SaveModel appends ".nb" to the path that it is given, so the same path must load that file.
  std::error_code ignored;
  const bool is_stem = type == lite_api::LiteModelType::kNaiveBuffer &&
                       std::filesystem::exists(skiff::os::ToPath(folder + ".nb"), ignored);
  config.set_model_dir(is_stem ? folder + ".nb" : folder);
  config.set_model_file(model_file);
  config.set_param_file(param_file);
  config.set_valid_places(places);
  config.set_threads(DeviceInfo::Global().threads());
  config.set_power_mode(DeviceInfo::Global().mode());
  predictor_ = std::make_unique<lite_api::PaddlePredictor>(config);

  inputs_.clear();
  outputs_.clear();
  for (const std::string& name : GetInputNames()) {
    inputs_.emplace_back(*predictor_->GetInputByName(name));
  }
  const int output_count = static_cast<int>(GetOutputNames().size());
  for (int i = 0; i < output_count; ++i) outputs_.emplace_back(*predictor_->GetOutput(i));
}

lite_api::PaddlePredictor& Predictor::Built() const {
  if (!predictor_) throw skiff::Error("the predictor has no model: call Build");
  return *predictor_;
}

}  // namespace paddle::lite
