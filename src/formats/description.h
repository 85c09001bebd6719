// The input of the writers: a program as protobuf and .nb files state it, with variables referred
// to by name and attributes in their stored types. This header needs nothing else of the engine.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "formats/schema.h"

namespace skiff::formats {

struct Attribute;
struct Program;
struct Weight;

struct Description {
  struct Variable {
    std::string name;
    VarType kind = VarType::kLodTensor;
    VarType data_type = VarType::kFloat32;
    std::vector<int64_t> shape;
    bool persistable = false;
    bool has_sequences = false;
    const Weight* weight = nullptr;  // It belongs to the Program that was described.

    bool has_elements() const {
      return kind == VarType::kLodTensor || kind == VarType::kLodTensorArray;
    }
  };
  struct Slot {
    std::string name;
    std::vector<std::string> variables;
  };
  struct Attribute {
    // Booleans are held as uint8_t.
    using Value = std::variant<uint8_t, int32_t, int64_t, float, double, std::string,
                               std::vector<uint8_t>, std::vector<int32_t>, std::vector<int64_t>,
                               std::vector<float>, std::vector<double>, std::vector<std::string>>;

    std::string name;
    AttrType type = AttrType::kInt;
    Value value;
  };
  struct Operator {
    std::string type;
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;
    std::vector<Attribute> attributes;
  };
  struct Block {
    int32_t index = 0;
    int32_t parent = 0;
    std::vector<Variable> variables;
    std::vector<Operator> operators;
  };

  std::vector<Block> blocks;
  int64_t release = 0;  // As in Program.
};

// Does the reverse of NamedProgram, so the program must not be in Paddle 3's dialect. All variables
// are declared in the first block. Variables, slots and attributes are sorted by name, because
// Paddle-Lite finds them by binary search.
Description Describe(const Program& program);
Description::Attribute Describe(const Attribute& attribute);

}  // namespace skiff::formats
