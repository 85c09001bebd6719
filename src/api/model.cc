#include "skiff/model.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "api/load_limits.h"
#include "api/model_impl.h"
#include "api/out_of_memory.h"
#include "base/os/path.h"
#include "formats/load.h"

namespace skiff {
namespace {

// A mixed-precision model runs in its own precision wherever the options leave the default. They
// cannot tell that from a wish for fp32, but SKIFF_PRECISION can.
void AdoptPrecision(Precision own, Options& options) {
  const char* wanted = std::getenv("SKIFF_PRECISION");
  if (wanted != nullptr && std::string_view(wanted) == "fp32") return;
  const auto adopt = [own](Device device, Precision& precision) {
    if (precision == Precision::kFp32 && device != Device::kReference) precision = own;
  };
  adopt(options.device, options.precision);
  for (Place& place : options.places) adopt(place.device, place.precision);
}

std::vector<std::filesystem::path> PathsOf(const std::vector<std::string>& files) {
  std::vector<std::filesystem::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), os::ToPath);
  return paths;
}

// `memory_bytes` is the size of a program that has no files.
std::shared_ptr<const Model::Impl> Compile(formats::Program program, const Options& options,
                                           size_t memory_bytes = 0) {
  size_t bytes = memory_bytes;
  for (const std::string& file : program.files) {
    std::error_code error;
    const size_t size = std::filesystem::file_size(os::ToPath(file), error);
    if (!error) bytes += size;
  }
  Options resolved = ResolveOptions(options);
  AdoptPrecision(program.precision, resolved);
  Limits limits = LoadLimits(resolved, bytes);
  const Limits::Scope scope(limits);
  return std::make_shared<Model::Impl>(std::move(program), std::move(resolved), bytes);
}

}  // namespace

Model::Impl::Impl(formats::Program source, Options resolved_options, size_t file_bytes)
    : files(PathsOf(source.files)),
      program(std::move(source), std::move(resolved_options), file_bytes) {}

Model::Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Model Model::Load(const std::filesystem::path& path, const Options& options) {
  return Model(ReportingOutOfMemory([&] { return Compile(formats::LoadProgram(path), options); }));
}

Model Model::Load(const std::filesystem::path& program, const std::filesystem::path& weights,
                  const Options& options) {
  return Model(ReportingOutOfMemory(
      [&] { return Compile(formats::LoadProgram(program, weights), options); }));
}

Model Model::FromMemory(std::string_view program, std::string_view weights,
                        const Options& options) {
  return Model(ReportingOutOfMemory([&] {
    return Compile(formats::ProgramFromMemory(program, weights), options,
                   program.size() + weights.size());
  }));
}

const std::vector<TensorInfo>& Model::inputs() const { return impl_->program.signature().inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return impl_->program.signature().outputs; }
const Options& Model::options() const { return impl_->program.options(); }
const std::map<std::string, int>& Model::operators() const {
  return impl_->program.signature().operators;
}
std::vector<StepInfo> Model::steps() const { return impl_->program.first()->graph.Steps(); }
bool Model::has_buffers() const { return !impl_->program.signature().buffers.empty(); }
const std::vector<std::filesystem::path>& Model::files() const { return impl_->files; }

std::string_view Version() { return SKIFF_VERSION; }

}  // namespace skiff
