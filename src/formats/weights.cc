#include "formats/weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/dtype.h"
#include "base/os/path.h"
#include "formats/contents.h"
#include "formats/protobuf.h"

namespace skiff::formats {
namespace {

// This exceeds the header of any record without LoD, so that one read fetches the whole header.
constexpr int64_t kHeaderBytes = 256;
constexpr uint64_t kMaxLodLevels = 16;

struct Record {
  DType dtype;
  Ints shape;
  int64_t start;  // The elements lie from this offset up to `end`.
  int64_t end;
};

class HeaderReader {
 public:
  HeaderReader(const Source& source, const Variable& variable, int64_t offset)
      : source_(source), variable_(variable), offset_(offset) {}

  Record Read() {
    Expect(Take<uint32_t>() == 0);
    const auto levels = Take<uint64_t>();
    Expect(levels <= kMaxLodLevels);
    for (uint64_t level = 0; level < levels; ++level) Skip(Take<uint64_t>());
    Expect(Take<uint32_t>() == 0);
    const auto length = Take<uint32_t>();
    Expect(length <= kHeaderBytes);
    const std::string_view description = TakeBytes(length);
    Variable found = ReadTensorDescription(description);
    const std::optional<DType> parts = ComplexPartsOf(description);
    if (parts && !variable_.dtype) found.dtype = parts;
    Check(found.dtype.has_value(), "the weight '{}' in {} has an unsupported element type",
          variable_.name, source_.name());
    Expect(std::ranges::all_of(*found.shape, [](int64_t extent) { return extent >= 0; }));
    CheckAgainstProgram(found);
    if (parts) found.shape->push_back(2);
    const int64_t start = offset_;
    Skip(CheckedMultiply(Volume(*found.shape), SizeOf(*found.dtype)));
    return {*found.dtype, *found.shape, start, offset_};
  }

 private:
  void Expect(bool holds) const {
    Check(holds, "{} is damaged: the record of the weight '{}' is malformed", source_.name(),
          variable_.name);
  }

  void Skip(uint64_t count) {
    Check(count <= static_cast<uint64_t>(source_.size() - offset_),
          "{} ends before the weight '{}' does: it was not downloaded in full, or belongs to "
          "another model",
          source_.name(), variable_.name);
    offset_ += static_cast<int64_t>(count);
  }

  std::string_view TakeBytes(int64_t count) {
    const int64_t start = offset_;
    Skip(count);
    if (offset_ > buffer_start_ + std::ssize(buffer_)) {
      buffer_ = source_.ReadUpTo(start, kHeaderBytes);
      buffer_start_ = start;
    }
    return std::string_view(buffer_).substr(std::max<int64_t>(start - buffer_start_, 0), count);
  }

  template <typename T>
  T Take() {
    T value;
    const std::string_view bytes = TakeBytes(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  // Quantisation tools change a weight's type, and its axes of extent 1, without declaring it.
  void CheckAgainstProgram(const Variable& found) const {
    if (!variable_.shape || std::ranges::count(*variable_.shape, -1) > 0) return;
    Ints declared = *variable_.shape;
    Ints stored = *found.shape;
    std::erase(declared, 1);
    std::erase(stored, 1);
    if (declared == stored) return;
    Fail("{} holds {} where the program has '{}' of {}: the two are from different models",
         source_.name(), ToString(*found.shape), variable_.name, ToString(*variable_.shape));
  }

  const Source& source_;
  const Variable& variable_;
  int64_t offset_;
  std::string buffer_;
  int64_t buffer_start_ = 0;
};

void ExpectEnd(const Source& source, int64_t offset) {
  Check(offset == source.size(),
        "{} has {} bytes more than the program's weights: the two are from different models",
        source.name(), source.size() - offset);
}

}  // namespace

bool IsComplexWeight(const Variable& variable) {
  return variable.weight && !variable.dtype && variable.shape && IsFloat(variable.weight->dtype) &&
         variable.weight->shape.size() == variable.shape->size() + 1;
}

std::vector<const Variable*> StoredVariables(const Program& program) {
  std::vector<const Variable*> stored;
  for (const Variable& variable : program.variables) {
    Check(!IsComplexWeight(variable), "the complex weight '{}' cannot be saved", variable.name);
    if (variable.is_stored) stored.push_back(&variable);
  }
  std::ranges::stable_sort(stored, {}, &Variable::name);
  return stored;
}

std::filesystem::path FileOfWeight(const std::filesystem::path& folder, const std::string& name) {
  const std::filesystem::path path = os::ToPath(name);
  Check(!name.empty() && name.find('\0') == std::string::npos && !path.has_root_path() &&
            std::find(path.begin(), path.end(), "..") == path.end(),
        "the weight '{}' names a file outside the model's folder", name);
  return folder / path;
}

Tensor ReadTensor(const Source& source, int64_t offset, DType dtype, const Ints& shape) {
  Tensor tensor(dtype, shape);
  source.Read(offset, static_cast<int64_t>(tensor.bytes()), tensor.raw());
  if (dtype == DType::kBool) {
    auto* bytes = static_cast<uint8_t*>(tensor.raw());
    std::transform(bytes, bytes + tensor.size(), bytes, [](uint8_t byte) { return byte != 0; });
  }
  return tensor;
}

void AttachCombinedWeights(Program& program, const std::shared_ptr<const Source>& source) {
  std::vector<Variable*> stored;
  for (Variable& variable : program.variables) {
    if (variable.is_stored) stored.push_back(&variable);
  }
  if (stored.empty()) return;
  ExpectWeights(*source);
  std::ranges::sort(stored, {}, &Variable::name);
  int64_t offset = 0;
  for (Variable* variable : stored) {
    const Record record = HeaderReader(*source, *variable, offset).Read();
    variable->weight = {
        record.dtype, record.shape,
        [source, record] { return ReadTensor(*source, record.start, record.dtype, record.shape); },
        source->is_file()};
    offset = record.end;
  }
  ExpectEnd(*source, offset);
}

void AttachSeparateWeights(Program& program, const std::filesystem::path& folder) {
  for (Variable& variable : program.variables) {
    if (!variable.is_stored) continue;
    const std::filesystem::path file = FileOfWeight(folder, variable.name);
    const Source source(file);
    ExpectWeights(source);
    const Record record = HeaderReader(source, variable, 0).Read();
    ExpectEnd(source, record.end);
    program.files.push_back(os::ToText(file));
    // It is opened again, as a model can have more weights than a process may have open files.
    variable.weight = {record.dtype, record.shape, [file, record] {
                         return ReadTensor(Source(file), record.start, record.dtype, record.shape);
                       }};
  }
}

}  // namespace skiff::formats
