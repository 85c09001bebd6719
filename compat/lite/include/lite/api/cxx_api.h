// Paddle-Lite's inner Predictor, which its tests and some of its clients use. Valid as C++11.
#pragma once

#include <functional>
#include <numeric>
#include <ostream>

#include "paddle_api.h"

namespace paddle {
namespace lite {

using Place = lite_api::Place;

class DDim : public lite_api::shape_t {
 public:
  DDim() = default;
  explicit DDim(const lite_api::shape_t& extents) : lite_api::shape_t(extents) {}

  int64_t production() const {
    return std::accumulate(begin(), end(), int64_t{1}, std::multiplies<int64_t>());
  }
  lite_api::shape_t Vectorize() const { return {begin(), end()}; }

  friend std::ostream& operator<<(std::ostream& stream, const DDim& dims) {
    stream << '{';
    for (size_t i = 0; i < dims.size(); ++i) stream << (i == 0 ? "" : ",") << dims[i];
    return stream << '}';
  }
};

class Tensor : public lite_api::Tensor {
 public:
  explicit Tensor(const lite_api::Tensor& view) : lite_api::Tensor(view) {}

  DDim dims() const { return DDim(shape()); }
  int64_t numel() const { return dims().production(); }
};

// Holds the settings of the predictors that this thread builds.
class LITE_API DeviceInfo {
 public:
  static void Init() {}
  static DeviceInfo& Global();
  void SetRunMode(lite_api::PowerMode mode, int threads) {
    mode_ = mode;
    threads_ = threads;
  }
  lite_api::PowerMode mode() const { return mode_; }
  int threads() const { return threads_; }

 private:
  lite_api::PowerMode mode_ = lite_api::LITE_POWER_NO_BIND;
  int threads_ = 1;
};

class LITE_API Predictor {
 public:
  // With empty file names, the model is looked for in `folder`. The passes have no effect.
  void Build(const std::string& folder, const std::string& model_file,
             const std::string& param_file, const std::vector<Place>& places,
             const std::vector<std::string>& passes = {},
             lite_api::LiteModelType type = lite_api::LiteModelType::kProtobuf);

  Tensor* GetInput(size_t position) { return &inputs_.at(position); }
  const Tensor* GetOutput(size_t position) const { return &outputs_.at(position); }
  std::vector<std::string> GetInputNames() const { return Built().GetInputNames(); }
  std::vector<std::string> GetOutputNames() const { return Built().GetOutputNames(); }
  void Run() { Built().Run(); }
  void SaveModel(const std::string& folder,
                 lite_api::LiteModelType type = lite_api::LiteModelType::kProtobuf) const {
    Built().SaveOptimizedModel(folder, type);
  }
  // Gives access to the native API. Lite lacks this.
  const skiff::Model& native_model() const { return Built().native_model(); }

 private:
  lite_api::PaddlePredictor& Built() const;

  std::unique_ptr<lite_api::PaddlePredictor> predictor_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace lite
}  // namespace paddle
