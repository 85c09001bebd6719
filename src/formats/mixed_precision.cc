#include "formats/mixed_precision.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/check.h"
#include "formats/checked_protozero.h"

namespace skiff::formats {
namespace {

struct Note {
  std::string_view text;
  Precision precision;
  std::optional<DType> io_type;
};

constexpr std::array kNotes = {
    Note{"fp32", Precision::kFp32, {}}, Note{"half", Precision::kHalf, {}},
    Note{"half with io", Precision::kHalf, DType::kFloat16}, Note{"bf16", Precision::kBf16, {}},
    Note{"bf16 with io", Precision::kBf16, DType::kBFloat16}};

Operator Cast(const Program& program, int from, int to) {
  const bool is_pir = program.dialect == Dialect::kPir;
  const auto type = static_cast<int64_t>(VarTypeOf(program.variables[to].dtype.value()));
  return {.type = "cast",
          .inputs = {{is_pir ? "" : "X", {from}}},
          .outputs = {{is_pir ? "" : "Out", {to}}},
          .attributes = {{is_pir ? "dtype" : "out_dtype", type, AttrType::kInt}},
          .blocks = {}};
}

// Gives each float32 port a variable of its own in `dtype`, and returns the casts that join them.
std::vector<Operator> Retype(Program& program, std::vector<Port>& ports, DType dtype,
                             bool are_inputs) {
  std::vector<Operator> casts;
  for (Port& port : ports) {
    const int inner = port.variable;
    const Variable& declared = program.variables[inner];
    if (declared.dtype != DType::kFloat32 || declared.is_array) continue;
    Variable outer;
    outer.name = fmt::format("{}.{}", declared.name, program.variables.size());
    outer.dtype = dtype;
    outer.shape = declared.shape;
    outer.has_sequences = declared.has_sequences;
    port.variable = program.AddVariable(std::move(outer));
    casts.push_back(are_inputs ? Cast(program, port.variable, inner)
                               : Cast(program, inner, port.variable));
  }
  return casts;
}

}  // namespace

std::string WithPrecisionNote(std::string_view program, ProgramFormat format, Precision precision,
                              bool keep_io_types) {
  Check(format != ProgramFormat::kLite, "a .nb file cannot be converted to mixed precision");
  const bool keeps = keep_io_types || precision == Precision::kFp32;
  const Note& note = *std::ranges::find_if(kNotes, [&](const Note& candidate) {
    return candidate.precision == precision && candidate.io_type.has_value() != keeps;
  });
  std::string bytes(program);
  // Of two fields of one name, JSON's reader takes the first, and protobuf's the last.
  if (format == ProgramFormat::kJson) {
    bytes.insert(bytes.find('{') + 1, fmt::format(R"("{}":"{}",)", kPrecisionKey, note.text));
  } else {
    protozero::pbf_writer(bytes).add_string(kPrecisionField, std::string(note.text));
  }
  return bytes;
}

void ApplyPrecisionNote(std::string_view note, Program& program) {
  const auto* known = std::ranges::find(kNotes, note, &Note::text);
  Check(known != kNotes.end(), "it asks for the unknown precision '{}'", note);
  program.precision = known->precision;
  if (!known->io_type) return;
  const std::vector<Operator> first = Retype(program, program.inputs, *known->io_type, true);
  const std::vector<Operator> last = Retype(program, program.outputs, *known->io_type, false);
  std::vector<Operator>& operators = program.blocks.at(0).operators;
  operators.insert(operators.begin(), first.begin(), first.end());
  operators.insert(operators.end(), last.begin(), last.end());
}

}  // namespace skiff::formats
