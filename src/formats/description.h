// A Program as protobuf and .nb files state it, for their writers: the reverse of NamedProgram.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "formats/named_program.h"

namespace skiff::formats {

// Whatever has a name is sorted by it, since Paddle-Lite searches by bisection.
struct Description {
  struct Variable {
    std::string name;
    VariableKind kind = VariableKind::kTensor;
    DType dtype = DType::kFloat32;
    Ints shape;
    bool has_sequences = false;
    std::optional<Weight> weight;

    bool has_elements() const {
      return kind == VariableKind::kTensor || kind == VariableKind::kArray;
    }
    bool persistable() const {
      return weight || kind == VariableKind::kFeed || kind == VariableKind::kFetch;
    }
  };
  struct Slot {
    std::string name;
    std::vector<std::string> variables;
  };
  struct Attribute {
    std::string name;
    int type = 0;  // Paddle's AttrType.
    int protobuf_field = 0;
    int flat_slot = 0;
    // Truth values are bytes.
    std::variant<uint8_t, int32_t, int64_t, float, double, std::string, std::vector<uint8_t>,
                 std::vector<int32_t>, Ints, std::vector<float>, std::vector<double>>
        value;
  };
  struct Operator {
    std::string type;
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;
    std::vector<Attribute> attributes;
  };
  struct Block {
    int parent = 0;
    std::vector<Variable> variables;  // All are in the first block.
    std::vector<Operator> operators;
  };

  std::vector<Block> blocks;
};

// Not of Paddle 3's dialect.
Description Describe(const Program& program);

}  // namespace skiff::formats
