// Implements skiff/convert.h, which saves a model in another of Paddle's formats. A program that is
// already in the wanted format is copied, and so loses nothing.
#include "skiff/convert.h"

#include <algorithm>
#include <cctype>
#include <list>

#include "base/check.h"
#include "base/os/path.h"
#include "formats/contents.h"
#include "formats/lite_writer.h"
#include "formats/load.h"
#include "formats/mixed_precision.h"
#include "formats/protobuf_writer.h"
#include "formats/weights.h"

namespace skiff {
namespace {

namespace fs = std::filesystem;
using formats::ProgramFormat;

formats::Program Open(const fs::path& model, const fs::path& weights) {
  return weights.empty() ? formats::LoadProgram(model) : formats::LoadProgram(model, weights);
}

// The files need not exist yet, and many file systems ignore case.
bool MayBeSameFile(const fs::path& first, const fs::path& second) {
  const auto text_of = [](const fs::path& file) {
    std::error_code ignored;
    return os::ToText(fs::absolute(file, ignored).lexically_normal());
  };
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(text_of(first), text_of(second), {}, lower, lower);
}

void Copy(const formats::Source& source, DraftFile& file) {
  constexpr int64_t kPiece = 1 << 20;
  for (int64_t offset = 0; offset < source.size(); offset += kPiece)
    file.Append(source.ReadUpTo(offset, kPiece));
}

void WriteRecord(const Tensor& tensor, DraftFile& file) {
  file.Append(formats::RecordHeaderOf(tensor.dtype(), tensor.shape()));
  file.Append(tensor.raw(), tensor.bytes());
}

// Throws if the loader would prefer a weight file that is already in the folder to the new weights.
void RefuseOtherWeights(const fs::path& program_file, const fs::path& own) {
  for (const fs::path& file : formats::CombinedWeightsOf(program_file)) {
    if (file.filename() == own) return;
    std::error_code ignored;
    Check(!fs::exists(file, ignored), "'{}' would be taken for the weights: save to another folder",
          os::ToText(file));
  }
}

fs::path OwnFileOf(const formats::Variable& variable, const fs::path& program_file) {
  fs::path file = formats::FileOfWeight(program_file.parent_path(), variable.name);
  Check(file != program_file &&
            std::ranges::count(formats::CombinedWeightsOf(program_file), file) == 0,
        "the weight '{}' cannot have a file of its own by that name: save the weights combined",
        variable.name);
  return file;
}

void SaveInFolder(const formats::Program& program, const formats::Source& original,
                  const fs::path& folder, bool combined) {
  const fs::path program_file = folder / (combined ? "model" : "__model__");
  RefuseOtherWeights(program_file, combined ? "params" : "");
  std::list<DraftFile> files;
  if (combined) files.emplace_back(folder / "params");
  for (const formats::Variable* variable : StoredVariables(program)) {
    if (!combined) files.emplace_back(OwnFileOf(*variable, program_file));
    WriteRecord(variable->weight->load(), files.back());
    if (!combined) files.back().Close();
  }
  DraftFile& file = files.emplace_back(program_file);
  if (ExpectProgram(original) == ProgramFormat::kLite) {
    file.Append(ProtobufProgramOf(Describe(program), formats::VariableEncoding::kConverted));
  } else {
    Copy(original, file);
  }
  std::ranges::for_each(files, &DraftFile::Close);
  std::ranges::for_each(files, &DraftFile::Commit);
}

void Save(const formats::Program& program, const formats::Source& original, const fs::path& target,
          ModelFormat format) {
  Check(!target.empty(), "the path to save the model to is empty");
  Check(
      program.dialect != formats::Dialect::kPir || format == ModelFormat::kCombined,
      "a JSON program of Paddle 3 has operators that .nb and __model__ files cannot hold: ship it "
      "as it is, or export the model as a .pdmodel");
  if (format != ModelFormat::kLite)
    return SaveInFolder(program, original, target, format == ModelFormat::kCombined);
  DraftFile file(target);
  ExpectProgram(original) == ProgramFormat::kLite ? Copy(original, file)
                                                  : WriteLiteFile(Describe(program), file);
  file.Commit();
}

}  // namespace

void ConvertModel(const fs::path& model, const fs::path& weights, const fs::path& target,
                  ModelFormat format) {
  const formats::Program program = Open(model, weights);
  Save(program, formats::Source(os::ToPath(program.files.front())), target, format);
}

void ConvertModelFromMemory(std::string_view program, std::string_view weights,
                            const fs::path& target, ModelFormat format) {
  Save(formats::ProgramFromMemory(program, weights),
       formats::Source(program, "the program's buffer"), target, format);
}

void ConvertToMixedPrecision(const fs::path& model, const fs::path& weights,
                             const fs::path& target_program, const fs::path& target_weights,
                             Precision precision, bool keep_io_types) {
  Check(!target_program.empty() && !target_weights.empty() &&
            !MayBeSameFile(target_program, target_weights),
        "the converted program and its weights each need a path of their own");
  const formats::Program program = Open(model, weights);
  const formats::Source original{os::ToPath(program.files.front())};
  const std::string noted = WithPrecisionNote(original.ReadUpTo(0, original.size()),
                                              ExpectProgram(original), precision, keep_io_types);
  std::list<DraftFile> files;
  files.emplace_back(target_weights);
  for (size_t i = 1; i < program.files.size(); ++i)
    Copy(formats::Source(os::ToPath(program.files[i])), files.back());
  files.emplace_back(target_program).Append(noted);
  std::ranges::for_each(files, &DraftFile::Close);
  std::ranges::for_each(files, &DraftFile::Commit);
}

}  // namespace skiff
