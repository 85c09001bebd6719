#include "formats/load.h"

#include <algorithm>
#include <map>
#include <memory>
#include <system_error>

#include "base/check.h"
#include "base/os/path.h"
#include "formats/contents.h"
#include "formats/json.h"
#include "formats/lite.h"
#include "formats/protobuf.h"
#include "formats/source.h"
#include "formats/weights.h"

namespace skiff::formats {
namespace {

namespace fs = std::filesystem;

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

fs::path WithExtension(fs::path path, const char* extension) {
  return path.replace_extension(extension);
}

void RefuseOldestLiteLayout(const fs::path& folder) {
  Check(!IsFile(folder / "__model__.nb") || !IsFile(folder / "param.nb"),
        "'{}' and 'param.nb' are in Paddle-Lite's oldest layout, which is not supported: load the "
        "Paddle model that they were made from, or convert that to a single .nb file",
        os::ToText(folder / "__model__.nb"));
}

fs::path FindProgram(const fs::path& folder) {
  RefuseOldestLiteLayout(folder);
  // The key is the file's stem, since one model may be there in several formats.
  std::map<fs::path, fs::path> models;
  bool has_checkpoint = false;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& file = entry->path();
    has_checkpoint = has_checkpoint || file.extension() == ".pdparams";
    if (!IsProgramFile(file)) continue;
    const auto preference = [](const fs::path& path) {
      return std::pair(path.extension() == ".json", path.extension() == ".pdmodel");
    };
    fs::path& chosen = models[file.stem()];
    if (chosen.empty() || preference(file) > preference(chosen)) chosen = file;
  }
  if (error) Fail("cannot read the folder '{}': {}", os::ToText(folder), error.message());
  if (models.size() == 1) return models.begin()->second;
  if (models.empty()) {
    Fail("the folder '{}' has no program (.pdmodel, .json, __model__ or .nb){}", os::ToText(folder),
         has_checkpoint ? ", only a training checkpoint (.pdparams): export the model for "
                          "inference with paddle.jit.save"
                        : "");
  }
  std::string names;
  for (const auto& model : models)
    names += (names.empty() ? "" : ", ") + os::ToText(model.second.filename());
  Fail("the folder '{}' holds several models ({}): give the path of one program file",
       os::ToText(folder), names);
}

// Returns the combined weight file, or the folder if that has a file for each variable.
fs::path FindWeights(const fs::path& program_file, const Program& program) {
  fs::path folder = program_file.has_parent_path() ? program_file.parent_path() : ".";
  const std::vector<fs::path> combined = CombinedWeightsOf(program_file);
  if (const auto found = std::ranges::find_if(combined, IsFile); found != combined.end())
    return *found;
  const auto stored = std::ranges::find_if(program.variables, &Variable::is_stored);
  if (IsFile(FileOfWeight(folder, stored->name))) return folder;
  Fail("the weights of '{}' are missing: expected '{}' beside it{}", os::ToText(program_file),
       os::ToText(combined.front().filename()),
       IsFile(WithExtension(program_file, ".pdparams"))
           ? ". The .pdparams file is a training checkpoint: export the model for inference with "
             "paddle.jit.save"
           : "");
}

Program Decode(const std::shared_ptr<const Source>& source, ProgramFormat format) {
  if (format == ProgramFormat::kLite) return ReadLiteProgram(source);
  Check(source->size() <= kMaxProgramBytes, "it has {} bytes; the limit is {}", source->size(),
        kMaxProgramBytes);
  const std::string bytes = source->ReadUpTo(0, source->size());
  return format == ProgramFormat::kJson ? ReadJsonProgram(WithoutByteOrderMark(bytes))
                                        : ReadProtobufProgram(bytes);
}

Program ReadProgram(const std::shared_ptr<const Source>& source) {
  const ProgramFormat format = ExpectProgram(*source);
  try {
    Program program = Decode(source, format);
    Check(!program.outputs.empty(),
          "it has no outputs: save it with paddle.jit.save or save_inference_model");
    return program;
  } catch (const Error& error) {
    Fail("cannot read the program {}: {}", source->name(), error.what());
  }
}

bool LacksWeights(const Program& program) {
  return std::ranges::any_of(program.variables, [](const Variable& variable) {
    return variable.is_stored && !variable.weight;
  });
}

}  // namespace

bool IsProgramFile(const fs::path& file) {
  const std::string name = os::ToText(file.filename());
  // Paddle's cache of optimised models and the files that macOS adds to archives are not models.
  if (name.starts_with("_optimized.") || name.starts_with("._") || !IsFile(file)) return false;
  if (file.extension() == ".json") {  // Tokenisers and settings are JSON too.
    return IsFile(WithExtension(file, ".pdiparams")) ||
           Source(file).ReadUpTo(0, 256).find("\"base_code\"") != std::string::npos;
  }
  return file.extension() == ".pdmodel" || file.extension() == ".nb" || name == "__model__" ||
         name == "model";
}

std::vector<fs::path> CombinedWeightsOf(const fs::path& program) {
  const fs::path folder = program.parent_path();
  return {WithExtension(program, ".pdiparams"), folder / "__params__", folder / "params",
          folder / "weights"};
}

Program LoadProgram(const fs::path& path) {
  if (IsFolder(path)) return LoadProgram(FindProgram(path), {});
  for (const char* extension : {"", ".json", ".pdmodel"}) {
    if (const fs::path file = fs::path(path).concat(extension); IsFile(file))
      return LoadProgram(file, {});
  }
  return LoadProgram(path, {});  // This says why it cannot be opened.
}

Program LoadProgram(const fs::path& program_file, const fs::path& weights) {
  if (program_file.filename() == "__model__.nb" || program_file.filename() == "param.nb")
    RefuseOldestLiteLayout(program_file.parent_path());
  Program program = ReadProgram(std::make_shared<Source>(program_file));
  program.files = {os::ToText(program_file)};
  if (!LacksWeights(program)) return program;
  const fs::path found = weights.empty() ? FindWeights(program_file, program) : weights;
  if (IsFolder(found)) {
    AttachSeparateWeights(program, found);
    std::sort(program.files.begin() + 1, program.files.end());
  } else {
    AttachCombinedWeights(program, std::make_shared<Source>(found));
    program.files.push_back(os::ToText(found));
  }
  return program;
}

Program ProgramFromMemory(std::string_view program_bytes, std::string_view weights) {
  Program program = ReadProgram(std::make_shared<Source>(program_bytes, "the program's buffer"));
  if (LacksWeights(program))
    AttachCombinedWeights(program, std::make_shared<Source>(weights, "the weights' buffer"));
  return program;
}

}  // namespace skiff::formats
