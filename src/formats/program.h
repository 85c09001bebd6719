// A Paddle program as its file states it, whatever the format: operators with their slots and
// attributes, uninterpreted. Variables are numbered, and may be assigned many times.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/integer.h"
#include "formats/schema.h"
#include "skiff/options.h"
#include "skiff/tensor.h"

namespace skiff::formats {

// These limit what is read. Real models stay a hundred times below them.
inline constexpr int64_t kMaxProgramBytes = int64_t{1} << 30;
inline constexpr size_t kMaxOperators = 1'000'000;
inline constexpr size_t kMaxVariables = 4'000'000;
inline constexpr int kMaxNesting = 32;

// The dialect decides which names the operators have, and how their operands are found.
enum class Dialect {
  kFluid,  // The protobuf programs of Paddle 1 and 2 have named slots.
  kLite,   // Paddle-Lite adds fused operators, and its declared types cannot be trusted.
  kPir,    // Paddle 3 gives operands by position.
};

// Numbers a release of Paddle as its protobuf programs do.
constexpr int64_t Release(int64_t major, int64_t minor) { return (major * 1000 + minor) * 1000; }

// A weight stays in its file until `load` is called, which gives a new copy each time.
struct Weight {
  DType dtype;
  Ints shape;
  std::function<Tensor()> load;
  // If set, `load` holds its file open, and so works for as long as the weight lives.
  bool is_held = false;
};

// The type and the shape are those that the program declares.
struct Variable {
  std::string name;
  std::optional<DType> dtype;
  std::optional<Ints> shape;   // An unknown extent is -1.
  bool has_sequences = false;  // It is declared with LoD.
  bool is_array = false;
  bool is_stored = false;  // Its value is among the weights.
  std::optional<Weight> weight;
};

// A slot is one operand or result, and holds any number of variables. Paddle 3's slots have no
// names. An attribute that names variables is read as a slot too.
struct Slot {
  std::string name;
  std::vector<int> variables;
};

// Booleans are held as integers, and so are element types (see DTypeFromCode).
struct Attribute {
  std::string name;
  std::variant<int64_t, double, std::string, Ints, std::vector<double>> value;
  AttrType type = AttrType::kNone;  // It is kept for writing the attribute again.
};

struct Operator {
  std::string type;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Attribute> attributes;
  std::vector<int> blocks;  // Each has a higher index than the operator's own, and no other owner.
};

struct Block {
  std::vector<Operator> operators;
  // Only Paddle 3's blocks have these. Older ones read and write the variables around them.
  std::vector<int> arguments;
  std::vector<int> results;
};

// A port is an input or output of the model.
struct Port {
  std::string name;
  int variable = 0;
};

struct Program {
  Dialect dialect = Dialect::kFluid;
  int64_t release = 0;  // This Release wrote the file. It is 0 in many files of Paddle 1 and 2.
  Precision precision = Precision::kFp32;  // It is lower after ConvertToMixedPrecision.
  std::vector<Variable> variables;
  std::vector<Block> blocks;  // The first is the model.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> files;  // These are the paths that Model::files returns.

  int AddVariable(Variable variable);
};

// Makes the program independent of the caller's buffers and of the paths of its files, so that it
// can be kept after loading. It copies the weights that no open file holds.
void RetainWeights(Program& program);

}  // namespace skiff::formats
