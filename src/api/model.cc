#include "skiff/model.h"

#include <utility>

#include "api/model_impl.h"
#include "api/out_of_memory.h"
#include "formats/load.h"

namespace skiff {

Model::Impl::Impl(formats::Program source, const Options& options)
    : files(source.files.begin(), source.files.end()),
      program(std::move(source), ResolveOptions(options)) {}

Model::Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Model Model::Load(const std::filesystem::path& path, const Options& options) {
  return Model(ReportingOutOfMemory(
      [&] { return std::make_shared<Impl>(formats::LoadProgram(path), options); }));
}

Model Model::Load(const std::filesystem::path& program, const std::filesystem::path& weights,
                  const Options& options) {
  return Model(ReportingOutOfMemory(
      [&] { return std::make_shared<Impl>(formats::LoadProgram(program, weights), options); }));
}

Model Model::FromMemory(std::string_view program, std::string_view weights,
                        const Options& options) {
  return Model(ReportingOutOfMemory([&] {
    return std::make_shared<Impl>(formats::ProgramFromMemory(program, weights), options);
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
