#include "quantize/source_program.h"

#include <utility>

#include "base/os/path.h"
#include "formats/load.h"
#include "formats/protobuf_writer.h"
#include "formats/source.h"
#include "formats/weights.h"

namespace skiff::quantize {

SourceProgram OpenProgram(const std::filesystem::path& model,
                          const std::filesystem::path& weights) {
  formats::Program program =
      weights.empty() ? formats::LoadProgram(model) : formats::LoadProgram(model, weights);
  const formats::Source file(os::ToPath(program.files.front()));
  return {std::move(program), file.ReadUpTo(0, file.size())};
}

void WriteWeights(const formats::Program& program,
                  const std::function<void(std::string_view)>& append) {
  for (const formats::Variable* variable : formats::StoredVariables(program)) {
    const Tensor tensor = variable->weight.value().load();
    append(formats::RecordHeaderOf(tensor.dtype(), tensor.shape()));
    append({static_cast<const char*>(tensor.raw()), tensor.bytes()});
  }
}

}  // namespace skiff::quantize
