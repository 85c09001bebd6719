#include "targets.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "api/devices.h"
#include "api/program_runner.h"
#include "base/dtype.h"
#include "base/limits.h"
#include "edits.h"
#include "formats/contents.h"
#include "formats/json.h"
#include "formats/lite.h"
#include "formats/load.h"
#include "formats/protobuf.h"
#include "formats/weights.h"
#include "npy.h"
#include "quantize/table.h"

namespace skiff::fuzz {
namespace {

// All zeros leaves the program as it is, and runs it plainly.
struct Trailer {
  std::array<Edit, 6> edits;
  uint8_t device;
  uint8_t extent;
  uint8_t next_extent;
  uint8_t values;
};

constexpr size_t kMemoryLimit = 4 << 20;
constexpr double kTimeLimit = 0.1;

// Allocated to the byte and then borrowed, so that a sanitizer sees any read past the end.
class Elements {
 public:
  Tensor Make(DType dtype, const Ints& shape, unsigned style) {
    const int64_t size = Tensor(dtype, shape).size();
    std::vector<char>& bytes = blocks_.emplace_back(size * SizeOf(dtype));
    Tensor tensor = Tensor::Borrow(dtype, shape, bytes.data());
    if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return tensor;
    std::minstd_rand random(style + blocks_.size());
    VisitType(dtype, [&]<typename T>(T) {
      std::generate_n(tensor.data<T>(), size, [&] {
        const unsigned choice = random() >> 8;
        const bool is_awkward = style % 4 == 3 && choice % 7 <= style / 4 % 7;
        if constexpr (std::is_floating_point_v<T>) {
          return static_cast<T>(is_awkward ? AwkwardReal(choice) : choice % 64 / 16.0 - style % 2);
        } else {
          return static_cast<T>(is_awkward ? AwkwardInteger(choice) : choice % 2 + style % 2);
        }
      });
    });
    return tensor;
  }

  Tensor Offsets(int64_t rows) {
    Tensor offsets = Make(DType::kInt64, {3}, 0);
    std::ranges::copy(Ints{0, rows / 3, rows}, offsets.data<int64_t>());
    return offsets;
  }

 private:
  std::deque<std::vector<char>> blocks_;
};

Ints WithUnknownAs(Ints shape, int64_t extent) {
  std::ranges::replace(shape, -1, extent);
  return shape;
}

void CompileAndRun(formats::Program program, const Trailer& trailer) {
  Limits limits(kMemoryLimit, kTimeLimit);
  const Limits::Scope scope(limits);
  for (const Edit& edit : trailer.edits) Apply(edit, program);
  const auto extent = [](uint8_t choice) { return (choice + 8) % 14; };
  Elements elements;
  for (formats::Variable& variable : program.variables) {
    if (!variable.is_stored || variable.weight || !variable.dtype || !variable.shape) continue;
    const Tensor weight = elements.Make(
        *variable.dtype, WithUnknownAs(*variable.shape, extent(trailer.extent)), trailer.values);
    variable.weight = {weight.dtype(), weight.shape(), [weight] { return weight.Clone(); }};
  }

  static const std::array kSettings = {
      ResolveOptions({.threads = 1}), ResolveOptions({.threads = 1, .optimize = false}),
      ResolveOptions({.device = Device::kReference}),
      ResolveOptions({.precision = Precision::kHalf, .threads = 1})};
  const CompiledProgram compiled(std::move(program), kSettings[trailer.device % kSettings.size()]);
  const import::Signature& model = compiled.signature();
  ProgramRunner runner(compiled, {});
  std::vector<Tensor> buffers = model.buffers;
  const auto run = [&](int64_t unknown) {
    std::vector<Tensor> inputs;
    inputs.reserve(model.inputs.size());
    for (const TensorInfo& input : model.inputs)
      inputs.push_back(
          elements.Make(input.dtype, WithUnknownAs(input.shape, unknown), trailer.values));
    for (size_t index : model.sequence_inputs) {
      Check(!inputs[index].shape().empty(), "a scalar has no sequences");
      const Tensor offsets = elements.Offsets(inputs[index].shape()[0]);
      inputs[index].set_lod({{offsets.data<int64_t>(), offsets.data<int64_t>() + offsets.size()}});
    }
    for (const Tensor& output : runner.Run(inputs, buffers)) output.Clone();
  };
  try {
    run(extent(trailer.next_extent + 1));
  } catch (const Error&) {
    runner.ReleaseMemory();
  }
  run(extent(trailer.extent));
}

template <formats::Program (*kRead)(std::string_view)>
void ConsumeModel(std::string_view input) {
  Check(input.size() >= sizeof(Trailer), "there is no trailer");
  Trailer trailer{};
  std::memcpy(&trailer, &input[input.size() - sizeof(Trailer)], sizeof(Trailer));
  const std::vector<char> file(input.begin(), input.end() - sizeof(Trailer));
  CompileAndRun(kRead({file.data(), file.size()}), trailer);
}

formats::Program ReadLite(std::string_view file) {
  const auto source = std::make_shared<formats::Source>(file, "the file");
  Check(formats::ExpectProgram(*source) == formats::ProgramFormat::kLite, "it is no .nb file");
  return formats::ReadLiteProgram(source);
}

// Of the model in tests/models. Without declared shapes, a file may give its weights any.
formats::Program ReadWeights(std::string_view file) {
  static const formats::Program kLookup = formats::LoadProgram(SKIFF_TEST_MODELS "/lookup");
  formats::Program program = kLookup;
  for (formats::Variable& variable : program.variables) {
    if (variable.is_stored && file.size() % 4 != 0) variable.shape.reset();
  }
  AttachCombinedWeights(program, std::make_shared<formats::Source>(file, "the file"));
  return program;
}

// A mutation all but never has the right checksum, so the input is also wrapped in a sound table.
void ConsumeTable(std::string_view input) {
  const size_t split = input.empty() ? 0 : static_cast<uint8_t>(input.back()) % input.size();
  const std::string wrapped = quantize::BytesOf({1, input.substr(0, split), input.substr(split)});
  const quantize::Table sound = quantize::ParseTable(wrapped).value();
  if (sound.program != input.substr(0, split) || sound.weights != input.substr(split)) std::abort();
  const std::optional<quantize::Table> table = quantize::ParseTable(input);
  Check(table.has_value(), "the table is damaged");
  if (quantize::BytesOf(*table) != input) std::abort();
}

constexpr std::array<Target, 6> kTargets = {
    {{"protobuf", ConsumeModel<formats::ReadProtobufProgram>, sizeof(Trailer)},
     {"json", ConsumeModel<formats::ReadJsonProgram>, sizeof(Trailer)},
     {"lite", ConsumeModel<ReadLite>, sizeof(Trailer)},
     {"weights", ConsumeModel<ReadWeights>, sizeof(Trailer)},
     {"npy", [](std::string_view input) { cli::ParseNpy(input).Clone(); }, 0},
     {"calibration", ConsumeTable, 0}}};

}  // namespace

const Target& FindTarget(std::string_view name) {
  const auto* target = std::ranges::find(kTargets, name, &Target::name);
  Check(target != kTargets.end(), "there is no target '{}'", name);
  return *target;
}

bool Try(const Target& target, std::string_view input) try {
  target.consume(input);
  return true;
} catch (const Error&) {
  return false;
}

void MutateTrailer(std::span<char> trailer, std::mt19937& random) {
  constexpr size_t kEditBytes = sizeof(Trailer::edits);
  const auto any_byte = [&] { return static_cast<char>(random()); };
  const auto edit =
      trailer.subspan(random() % kEditBytes / sizeof(Edit) * sizeof(Edit), sizeof(Edit));
  const unsigned choice = random() % 8;
  if (choice < 4) {
    std::ranges::generate(edit, any_byte);
  } else if (choice == 4) {
    edit.back() = any_byte();
  } else if (choice == 5) {
    std::ranges::fill(edit, 0);
  } else {
    trailer[kEditBytes + random() % (sizeof(Trailer) - kEditBytes)] = any_byte();
  }
}

}  // namespace skiff::fuzz
