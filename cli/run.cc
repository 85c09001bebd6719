// The `skiff run` command, which runs a model on each request and prints or saves the outputs.
#include <algorithm>

#include "arguments.h"
#include "console.h"
#include "inputs.h"
#include "npy.h"
#include "summary.h"

namespace skiff::cli {
namespace {

void WriteOutputs(const std::filesystem::path& folder, const std::vector<Tensor>& outputs) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) Refuse("cannot make the folder {}: {}", folder.string(), error.message());
  for (size_t i = 0; i < outputs.size(); ++i) {
    WriteNpy(folder / fmt::format("{}.npy", i), outputs[i]);
  }
}

}  // namespace

bool Run(const Arguments& arguments) {
  std::vector<std::string> sources = arguments.input_folders;
  if (sources.empty()) sources.emplace_back();
  const std::vector<std::string>& targets = arguments.output_folders;
  if (!targets.empty() && targets.size() != sources.size()) {
    Refuse("there are {} requests and {} --outputs: give one for each", sources.size(),
           targets.size());
  }

  Session session(arguments.LoadModel(), arguments.session);
  const Model& model = session.model();
  Progress progress("running");
  bool all_ran = true;
  for (size_t request = 0; request < sources.size(); ++request) {
    const std::string heading = sources.size() > 1 ? sources[request] + ": " : "";
    try {
      const std::vector<Tensor> inputs = GatherInputs(model, arguments, sources[request]);
      const std::vector<Tensor>& outputs = session.Run(inputs);
      if (!targets.empty()) WriteOutputs(targets[request], outputs);
      for (size_t i = 0; targets.empty() && i < outputs.size(); ++i) {
        progress.Erase();
        PrintSummary(heading + model.outputs()[i].name, outputs[i], arguments.top_k);
      }
    } catch (const Error& error) {
      progress.Erase();
      Report(Error(heading + error.what()));
      all_ran = false;
    }
    if (request + 1 < sources.size()) progress.Update(request + 1, sources.size());
  }
  return all_ran;
}

}  // namespace skiff::cli
