#include "load.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/os/path.h"
#include "custom_ops.h"
#include "skiff/error.h"

namespace paddle_infer::detail {
namespace {

namespace fs = std::filesystem;
using skiff::os::ToPath;

bool WantsGpu(const Config& config) { return config.use_gpu() || config.tensorrt_engine_enabled(); }

// SKIFF_PRECISION changes the precision of a client whose code cannot change. Returns whether it is
// set.
bool OverridePrecision(skiff::Options& options) {
  const char* variable = std::getenv("SKIFF_PRECISION");
  if (variable == nullptr || *variable == '\0') return false;
  const std::string name = variable;
  if (name != "fp32" && name != "half" && name != "bf16")
    throw skiff::Error("SKIFF_PRECISION is '" + name + "', but must be fp32, half or bf16");
  options.precision = name == "fp32"   ? skiff::Precision::kFp32
                      : name == "half" ? skiff::Precision::kHalf
                                       : skiff::Precision::kBf16;
  for (skiff::Place& place : options.places) place.precision = options.precision;
  return true;
}

// SKIFF_THREADS does the same for the number of threads. Zero means all available cores.
void OverrideThreads(skiff::Options& options) {
  const char* variable = std::getenv("SKIFF_THREADS");
  if (variable == nullptr || *variable == '\0') return;
  const char* end = variable + std::strlen(variable);
  const auto [rest, error] = std::from_chars(variable, end, options.threads);
  if (error == std::errc() && rest == end && options.threads >= 0) return;
  throw skiff::Error(std::string("SKIFF_THREADS is '") + variable +
                     "', but must be a number of threads, or 0 for all cores");
}

// Reads a limit from the environment, since Paddle's Config has no setting for one and many
// clients' code cannot change.
double LimitIn(const std::string& variable) {
  const char* text = std::getenv(variable.c_str());
  if (text == nullptr) return 0;
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double limit = 0;
  stream >> limit;
  if (*text == '\0' || (stream && stream.eof() && limit >= 0 && limit <= 1e9)) return limit;
  throw skiff::Error(variable + " is '" + text + "', but must be a number from 0 to 1e9");
}

skiff::Precision WantedPrecision(const Config& config) {
  if (!WantsGpu(config))
    return config.mkldnn_bfloat16_enabled() ? skiff::Precision::kBf16 : skiff::Precision::kFp32;
  PrecisionType type = config.use_gpu() ? config.gpu_precision_mode() : PrecisionType::kFloat32;
  if (type == PrecisionType::kFloat32 && config.tensorrt_engine_enabled())
    type = config.tensorrt_precision_mode();
  return PrecisionOf(type);
}

skiff::Device DeviceOf(const Config& config) {
  const std::string custom = config.custom_device_type();
  if (custom == "npu" || custom == "nnadapter") return skiff::Device::kNpu;
  if (custom == "opencl") return skiff::Device::kOpenCl;
  if (!custom.empty()) throw skiff::Error("Skiff has no back end for the device '" + custom + "'");
  return WantsGpu(config) ? skiff::Device::kCuda : skiff::Device::kCpu;
}

skiff::Options OptionsOf(const Config& config) {
  if (!config.is_valid()) throw skiff::Error("the Config is marked as invalid");
  skiff::Options options;
  options.device = DeviceOf(config);
  options.precision = WantedPrecision(config);
  options.threads = std::max(config.cpu_math_library_num_threads(), 1);
  options.optimize = config.ir_optim();
  options.gpu = config.gpu_device_id();
  options.memory_limit =
      static_cast<size_t>(std::ceil(LimitIn("SKIFF_MEMORY_LIMIT_MB") * (1 << 20)));
  options.time_limit = LimitIn("SKIFF_TIME_LIMIT");
  options.custom_ops = paddle::detail::RegisteredOps();
  return options;
}

void WriteShapeRanges(const fs::path& path) {
  if (fs::exists(path)) return;
  std::ofstream file(path);
  file << "# Skiff runs any shape, and needs no ranges.\n" << std::flush;
  if (!file) throw skiff::Error("cannot write the shape ranges to " + skiff::os::ToText(path));
}

// Returns the model's folder or program file, and its weight file if that is named.
std::pair<fs::path, fs::path> FilesOf(const Config& config) {
  const std::string& program = config.prog_file();
  const std::string& weights = config.params_file();
  if (!config.model_dir().empty()) return {ToPath(config.model_dir()), {}};
  if (program.empty()) throw skiff::Error("the Config names no model: call SetModel");
  if (weights.empty() || !fs::is_directory(ToPath(program)))
    return {ToPath(program), ToPath(weights)};
  const std::string prefix = skiff::os::ToText(ToPath(program) / ToPath(weights));
  return {ToPath(prefix + (fs::exists(ToPath(prefix + ".json")) ? ".json" : ".pdmodel")), {}};
}

skiff::Calibration Calibrate(const Config& config, const skiff::Options& options) {
  const fs::path folder = ToPath(config.optim_cache_dir());
  if (config.model_from_memory())
    return skiff::Calibration::FromMemory(config.prog_file(), config.params_file(), folder,
                                          options);
  const auto [model, weights] = FilesOf(config);
  return skiff::Calibration::Load(model, weights, folder, options);
}

}  // namespace

skiff::Precision PrecisionOf(PrecisionType type) {
  return type == PrecisionType::kFloat32 ? skiff::Precision::kFp32
         : type == PrecisionType::kBf16  ? skiff::Precision::kBf16
                                         : skiff::Precision::kHalf;
}

LoadedModel LoadModel(const Config& config, const std::function<void(skiff::Options&)>& adjust) {
  skiff::Options options = OptionsOf(config);
  adjust(options);
  const bool is_overridden = OverridePrecision(options);
  OverrideThreads(options);
  if (config.shape_range_info_collected()) WriteShapeRanges(ToPath(config.shape_range_info_path()));

  if (config.tensorrt_calibration_enabled() && !is_overridden) {
    const skiff::Calibration calibration = Calibrate(config, options);
    return {calibration.model(), calibration};
  }
  if (config.model_from_memory())
    return {skiff::Model::FromMemory(config.prog_file(), config.params_file(), options)};
  const auto [model, weights] = FilesOf(config);
  return {weights.empty() ? skiff::Model::Load(model, options)
                          : skiff::Model::Load(model, weights, options)};
}

}  // namespace paddle_infer::detail
