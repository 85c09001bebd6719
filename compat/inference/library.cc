// Implements the functions of the Paddle Inference API that need no predictor.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string_view>

#include "base/os/path.h"
#include "load.h"
#include "paddle_inference_api.h"
#include "skiff/convert.h"
#include "skiff/custom_op.h"
#include "skiff/model.h"
#include "types.h"

namespace paddle_infer {
namespace {

// These are Paddle's flags that bear on inference. They tune its allocators, libraries and logging.
constexpr std::string_view kFlags[] = {"allocator_strategy",
                                       "alsologtostderr",
                                       "benchmark",
                                       "call_stack_level",
                                       "check_nan_inf",
                                       "conv2d_disable_cudnn",
                                       "conv_workspace_size_limit",
                                       "cpu_deterministic",
                                       "cudnn_batchnorm_spatial_persistent",
                                       "cudnn_deterministic",
                                       "cudnn_exhaustive_search",
                                       "cudnn_exhaustive_search_times",
                                       "eager_delete_tensor_gb",
                                       "enable_cublas_tensor_op_math",
                                       "enable_pir_api",
                                       "enable_pir_in_executor",
                                       "fast_eager_deletion_mode",
                                       "fraction_of_cpu_memory_to_use",
                                       "fraction_of_cuda_pinned_memory_to_use",
                                       "fraction_of_gpu_memory_to_use",
                                       "gemm_use_half_precision_compute_type",
                                       "gpu_memory_limit_mb",
                                       "init_allocated_mem",
                                       "initial_cpu_memory_in_mb",
                                       "initial_gpu_memory_in_mb",
                                       "inner_op_parallelism",
                                       "logtostderr",
                                       "memory_fraction_of_eager_deletion",
                                       "minloglevel",
                                       "paddle_num_threads",
                                       "reallocate_gpu_memory_in_mb",
                                       "selected_gpus",
                                       "trt_ibuilder_cache",
                                       "use_autotune",
                                       "use_cuda_managed_memory",
                                       "use_mkldnn",
                                       "use_onednn",
                                       "use_pinned_memory",
                                       "use_stream_safe_cuda_allocator",
                                       "use_system_allocator",
                                       "v"};

}  // namespace

std::string GetVersion() {
  return "version: 3.2.2\ncommit: skiff-" + std::string(skiff::Version()) + "\nbranch: skiff\n";
}

int GetNumBytesOfDataType(DataType type) {
  return static_cast<int>(skiff::SizeOf(detail::ToNative(type)));
}

std::string UpdateDllFlag(const char* name, const char* value) {
  if (!name || !value) throw skiff::Error("a flag's name or value is a null pointer");
  if (std::ranges::count(kFlags, name) == 0) {
    throw skiff::Error(std::string("there is no flag '") + name + "'");
  }
  return std::string(name) + " set to " + value + "\n";
}

void ConvertToMixedPrecision(const std::string& model_file, const std::string& params_file,
                             const std::string& mixed_model_file,
                             const std::string& mixed_params_file, PrecisionType mixed_precision,
                             PlaceType, bool keep_io_types,
                             const std::unordered_set<std::string>& black_list,
                             const std::unordered_set<std::string>&) {
  if (!black_list.empty() && mixed_precision != PrecisionType::kFloat32) {
    std::fputs(
        "skiff: black_list has no effect, since Skiff chooses which steps stay in fp32. "
        "SKIFF_PRECISION=fp32 runs all of a converted model in fp32\n",
        stderr);
  }
  using skiff::os::ToPath;
  std::filesystem::path weights = ToPath(mixed_params_file);
  if (weights.empty()) weights = ToPath(mixed_model_file).replace_extension(".pdiparams");
  skiff::ConvertToMixedPrecision(ToPath(model_file), ToPath(params_file), ToPath(mixed_model_file),
                                 weights, detail::PrecisionOf(mixed_precision), keep_io_types);
}

void experimental::InternalUtils::SyncStream(cudaStream_t stream) {
  if (stream != nullptr || skiff::GpuCount() > 0) skiff::WaitForStream(stream);
}

}  // namespace paddle_infer
