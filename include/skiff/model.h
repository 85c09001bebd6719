// Loading and compiling a model, and asking what it takes and gives.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "skiff/export.h"
#include "skiff/options.h"
#include "skiff/tensor.h"

namespace skiff {

// An input or output as the model declares it; -1 is an unknown extent. As in Paddle, an input may
// have other extents than the declared ones, if the operators allow them.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
};

// One kernel call of the compiled model.
struct StepInfo {
  std::string device;
  std::string kernel;  // It names its epilogue too: "conv 3x3 winograd +add +clamp".
  std::string origin;  // The Paddle operator that it stems from.
  std::string shape;   // The shape of its result.
};

// A loaded and compiled model. It is immutable: copies are cheap, and any number of threads may
// share one. Its files may be moved, replaced or deleted after loading.
class SKIFF_API Model {
 public:
  // `path` is a model's folder or its program file. The format is told from the contents.
  static Model Load(const std::filesystem::path& path, const Options& options = {});
  static Model Load(const std::filesystem::path& program, const std::filesystem::path& weights,
                    const Options& options = {});
  // Loads from the bytes of a program file and of a combined weight file. They are read during the
  // call only.
  static Model FromMemory(std::string_view program, std::string_view weights,
                          const Options& options = {});

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // The options in effect: `threads` is the number that each session really uses.
  const Options& options() const;
  // How often the program uses each Paddle operator.
  const std::map<std::string, int>& operators() const;
  std::vector<StepInfo> steps() const;
  // Whether the program writes to stored variables. Each session keeps their values from one run to
  // the next, so its results depend on its earlier requests.
  bool has_buffers() const;
  // What Load read: the program, and then the weight files, which joined in this order are a
  // combined file.
  const std::vector<std::filesystem::path>& files() const;

  struct Impl;

 private:
  friend class Session;
  explicit Model(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

// The version of the library, such as "0.1.0".
SKIFF_API std::string_view Version();

}  // namespace skiff
