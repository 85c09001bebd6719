#include "skiff/model.h"

#include <utility>

#include "api/model_impl.h"
#include "api/out_of_memory.h"
#include "formats/load.h"
#include "import/import.h"

namespace skiff {
namespace {

std::shared_ptr<const Model::Impl> Compile(const formats::Program& program,
                                           const Options& options) {
  const Options resolved = ResolveOptions(options);
  import::ImportedModel model = import::Import(program);
  return std::make_shared<Model::Impl>(
      Model::Impl{resolved,
                  std::move(model.inputs),
                  std::move(model.outputs),
                  std::move(model.operators),
                  {program.files.begin(), program.files.end()},
                  std::move(model.sequence_inputs),
                  std::move(model.sequence_outputs),
                  CompiledGraph(std::move(model.graph), resolved)});
}

}  // namespace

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
  return Model(ReportingOutOfMemory(
      [&] { return Compile(formats::ProgramFromMemory(program, weights), options); }));
}

const std::vector<TensorInfo>& Model::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return impl_->outputs; }
const Options& Model::options() const { return impl_->options; }
const std::map<std::string, int>& Model::operators() const { return impl_->operators; }
std::vector<StepInfo> Model::steps() const { return impl_->graph.Steps(); }
const std::vector<std::filesystem::path>& Model::files() const { return impl_->files; }

std::string_view Version() { return SKIFF_VERSION; }

}  // namespace skiff
