// Turns a paddle_infer::Config into native options, and loads its model.
#pragma once

#include <functional>
#include <optional>

#include "paddle_analysis_config.h"
#include "skiff/model.h"
#include "skiff/quantize.h"

namespace paddle_infer::detail {

struct LoadedModel {
  skiff::Model model;
  std::optional<skiff::Calibration> calibration = {};
};

// Loads the model that a Config names, for the device and precision that it asks for.
LoadedModel LoadModel(const Config& config, const std::function<void(skiff::Options&)>& adjust);

skiff::Precision PrecisionOf(PrecisionType type);

}  // namespace paddle_infer::detail
