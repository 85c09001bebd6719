// Implements skiff::Quantize, which writes a quantised model and its other files into a folder.
#include "skiff/quantize.h"

#include <algorithm>
#include <list>
#include <system_error>

#include "api/out_of_memory.h"
#include "base/check.h"
#include "base/draft_file.h"
#include "base/os/path.h"
#include "formats/load.h"
#include "formats/source.h"
#include "quantize/rewrite.h"
#include "quantize/search.h"

namespace skiff {
namespace {

namespace fs = std::filesystem;
using quantize::SourceProgram;

// Returns the files in a folder, in order and without the hidden ones.
std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored) && !os::ToText(entry->path().filename()).starts_with('.'))
      files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

bool IsAmong(const fs::path& part, std::initializer_list<const char*> names) {
  return std::ranges::count(names, part) > 0;
}

// Whether the file is a program that Quantize has written, and so can be made again.
bool IsEarlierResult(const fs::path& program) try {
  return quantize::IsRewritten(formats::LoadProgram(program, {}));
} catch (const Error&) {
  return false;
}

// Whether the tasks would read the file as a model's settings, or as its list of characters.
bool IsSettings(const fs::path& file) {
  const std::string name = os::ToText(file.filename());
  const bool is_list = name.find("keys") != name.npos || name.find("dict") != name.npos;
  return IsAmong(file.extension(), {".yml", ".yaml"}) || (is_list && name.ends_with(".txt"));
}

constexpr int64_t kPiece = 1 << 20;

bool HaveSameBytes(const fs::path& first, const fs::path& second) {
  const formats::Source a(first);
  const formats::Source b(second);
  if (a.size() != b.size()) return false;
  for (int64_t offset = 0; offset < a.size(); offset += kPiece) {
    if (a.ReadUpTo(offset, kPiece) != b.ReadUpTo(offset, kPiece)) return false;
  }
  return true;
}

class Target {
 public:
  // Throws if the model could not be written there, would not be the one that loads from there, or
  // would replace anything but an earlier result.
  Target(const fs::path& folder, const formats::Program& program, bool is_own_folder)
      : folder_(folder) {
    Check(!folder.empty(), "the path to save the model to is empty");
    std::error_code ignored;
    const fs::path source = fs::absolute(os::ToPath(program.files.front()), ignored);
    Check(!fs::equivalent(folder, source.parent_path(), ignored),
          "'{}' is the model's own folder: choose another", os::ToText(folder));
    Check(fs::is_directory(folder, ignored) || !fs::exists(folder, ignored), "'{}' is not a folder",
          os::ToText(folder));
    const bool is_json = program.dialect == formats::Dialect::kPir;
    program_ = folder / source.filename();
    if (source.filename() == "__model__" || source.filename() == "model") {
      weights_ = folder / (source.filename() == "model" ? "params" : "__params__");
    } else {
      program_.replace_extension(is_json ? ".json" : ".pdmodel");
      weights_ = formats::CombinedWeightsOf(program_).front();
    }
    const std::vector<fs::path> candidates = formats::CombinedWeightsOf(program_);
    for (const fs::path& file : FilesIn(folder)) {
      const bool is_preferred =
          std::ranges::find(candidates, file) < std::ranges::find(candidates, weights_);
      Check(file == program_ || !(is_preferred || formats::IsProgramFile(file)),
            "'{}' belongs to another model: choose another folder", os::ToText(file));
    }
    for (const fs::path& file : FilesIn(source.parent_path())) {
      if (IsCompanion(file, program, is_own_folder)) companions_.push_back(file);
    }
    const std::vector<fs::path> files = Files();
    for (const fs::path& file : FilesIn(folder)) {
      Check(!IsSettings(file) || std::ranges::count(files, file) > 0,
            "'{}' could pass for the model's own settings: remove it, or choose another folder",
            os::ToText(file));
    }
    for (const fs::path& companion : companions_) {
      const fs::path copy = folder / companion.filename();
      Check(!fs::exists(copy, ignored) || HaveSameBytes(copy, companion),
            "'{}' differs from the model's file of that name: remove it, or choose another folder",
            os::ToText(copy));
    }
    if (IsEarlierResult(program_)) return;
    for (const fs::path& file : {program_, weights_}) {
      Check(!fs::exists(file, ignored),
            "'{}' exists, and quantising did not write it: remove it, or choose another folder",
            os::ToText(file));
    }
  }

  // Returns those that it writes.
  std::vector<fs::path> Files() const {
    std::vector<fs::path> files = {program_, weights_};
    for (const fs::path& companion : companions_) files.push_back(folder_ / companion.filename());
    return files;
  }

  void Write(const SourceProgram& model) const {
    std::vector<fs::path> new_folders;
    std::error_code ignored;
    for (fs::path path = folder_; path.has_relative_path() && !fs::exists(path, ignored);
         path = path.parent_path()) {
      new_folders.push_back(path);
    }
    try {
      WriteFiles(model);
    } catch (...) {
      for (const fs::path& path : new_folders) fs::remove(path, ignored);
      throw;
    }
  }

 private:
  // A program that was named by its file may lie among unrelated ones, so only text comes along.
  static bool IsCompanion(const fs::path& file, const formats::Program& program,
                          bool is_own_folder) {
    const auto is_same = [&](const std::string& own) {
      return os::ToPath(own).filename() == file.filename();
    };
    if (std::ranges::any_of(program.files, is_same) || formats::IsProgramFile(file) ||
        IsAmong(file.filename(), {"__params__", "params", "weights"}) ||
        IsAmong(file.extension(), {".pdiparams", ".info", ".pdparams", ".pdopt", ".pdmodel"}) ||
        file.stem() == "_optimized") {
      return false;
    }
    return is_own_folder || IsAmong(file.extension(), {".yml", ".yaml", ".txt", ".json"});
  }

  void WriteFiles(const SourceProgram& model) const {
    std::list<DraftFile> files;
    for (const fs::path& companion : companions_) {
      const formats::Source source(companion);
      DraftFile& file = files.emplace_back(folder_ / companion.filename());
      for (int64_t offset = 0; offset < source.size(); offset += kPiece)
        file.Append(source.ReadUpTo(offset, kPiece));
      file.Close();
    }
    files.emplace_back(weights_);
    quantize::WriteWeights(model.program,
                           [&](std::string_view part) { files.back().Append(part); });
    files.emplace_back(program_).Append(model.bytes);
    std::ranges::for_each(files, &DraftFile::Close);
    std::ranges::for_each(files, &DraftFile::Commit);
  }

  fs::path folder_;
  fs::path program_;
  fs::path weights_;
  std::vector<fs::path> companions_;
};

}  // namespace

QuantizeReport Quantize(const fs::path& model, const fs::path& target,
                        const std::vector<Sample>& samples, const QuantizeOptions& options) {
  return ReportingOutOfMemory([&] {
    const SourceProgram source = quantize::OpenProgram(model, options.weights);
    std::error_code ignored;
    // A path through a missing folder and ".." would hide from the checks what lies at its end.
    const fs::path resolved =
        fs::exists(target, ignored) ? target : fs::weakly_canonical(target, ignored);
    const Target folder(resolved.empty() ? target : resolved, source.program,
                        fs::is_directory(model, ignored));
    auto [result, report] = quantize::QuantizeProgram(source, samples, options);
    Check(report.int8_work > 0, "no layer can be int8 within an error of {}: allow a larger one",
          options.max_error);
    folder.Write(result);
    report.files = folder.Files();
    return report;
  });
}

}  // namespace skiff
