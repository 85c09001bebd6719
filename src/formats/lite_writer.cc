// The numbers are the slots of the tables in Paddle-Lite's framework.fbs and param.fbs.
#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/check.h"
#include "formats/writers.h"

namespace skiff::formats {
namespace {

using Reference = flatbuffers::Offset<void>;

// A number, or a reference to something that has been written.
template <typename T>
struct Field {
  int slot;
  T value;
};

// Lite reads an absent list through a null pointer, so even empty ones are written.
class Writer {
 public:
  Writer() { builder_.ForceDefaults(true); }

  std::string_view Finish(Reference root) {
    builder_.Finish(root);
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

  Reference Write(const Description& description) {
    std::vector<Reference> blocks;
    blocks.reserve(description.blocks.size());
    for (const Description::Block& block : description.blocks) {
      blocks.push_back(Table(At(0, static_cast<int32_t>(blocks.size())), At(1, block.parent),
                             At(2, block.variables), At(3, block.operators)));
    }
    return Table(At(0, blocks), At(1, Table(At(0, int64_t{0}))));
  }

  Reference Write(const std::string& name, const Tensor& tensor) {
    const Reference elements =
        builder_.CreateVector(static_cast<const uint8_t*>(tensor.raw()), tensor.bytes()).Union();
    const Reference contents = Table(At(0, 0), At(1, Ints()), At(2, tensor.shape()),
                                     At(3, CodeOf(tensor.dtype())), At(4, elements));
    return Table(At(0, Table(At(0, 0), At(1, 0))), At(1, name), At(2, uint8_t{1}), At(3, contents));
  }

 private:
  template <typename T>
  static constexpr bool kIsField = std::is_arithmetic_v<T> || std::is_same_v<T, Reference>;

  template <typename T>
  Field<std::conditional_t<kIsField<T>, T, Reference>> At(int slot, const T& value) {
    if constexpr (kIsField<T>) {
      return {slot, value};
    } else {
      return {slot, Write(value)};
    }
  }

  template <typename... T>
  Reference Table(const Field<T>&... fields) {
    const flatbuffers::uoffset_t start = builder_.StartTable();
    (Add(flatbuffers::FieldIndexToOffset(fields.slot), fields.value), ...);
    return builder_.EndTable(start);
  }
  void Add(flatbuffers::voffset_t field, Reference value) { builder_.AddOffset(field, value); }
  template <typename T>
  void Add(flatbuffers::voffset_t field, T value) {
    builder_.AddElement(field, value, T{});
  }

  Reference Write(const std::string& text) { return builder_.CreateString(text).Union(); }

  template <typename T>
  Reference Write(const std::vector<T>& items) {
    if constexpr (kIsField<T>) {
      return builder_.CreateVector(items).Union();
    } else {
      std::vector<Reference> written(items.size());
      std::ranges::transform(items, written.begin(), [&](const T& item) { return Write(item); });
      return Write(written);
    }
  }

  Reference Write(const Description::Variable& variable) {
    Reference sequences;
    if (variable.has_elements()) {
      sequences = Table(At(0, Table(At(0, CodeOf(variable.dtype)), At(1, variable.shape))),
                        At(1, int32_t{variable.has_sequences}));
    }
    const Reference type = Table(At(0, static_cast<int32_t>(variable.kind)), At(2, sequences));
    return Table(At(0, variable.name), At(1, type), At(2, uint8_t{variable.persistable()}));
  }

  Reference Write(const Description::Slot& slot) {
    return Table(At(0, slot.name), At(1, slot.variables));
  }

  Reference Write(const Description::Attribute& attribute) {
    return std::visit(
        [&](const auto& value) {
          return Table(At(0, attribute.name), At(1, attribute.type),
                       At(attribute.flat_slot, value));
        },
        attribute.value);
  }

  Reference Write(const Description::Operator& op) {
    return Table(At(0, op.type), At(1, op.inputs), At(2, op.outputs), At(3, op.attributes));
  }

  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

void WriteLiteFile(const Description& description, DraftFile& file) {
  constexpr int64_t kLargestWeight = 2'000'000'000;  // A FlatBuffer has less than 2 GiB.
  std::vector<const Description::Variable*> stored;
  int64_t largest = 0;
  for (const Description::Variable& variable : description.blocks.front().variables) {
    if (!variable.weight) continue;
    stored.push_back(&variable);
    largest =
        std::max<int64_t>(largest, Volume(variable.weight->shape) * SizeOf(variable.weight->dtype));
  }
  Check(stored.size() <= UINT16_MAX && largest <= kLargestWeight,
        "a .nb file holds at most {} weights of {} bytes each", UINT16_MAX, kLargestWeight);

  Writer writer;
  const std::string_view program = writer.Finish(writer.Write(description));
  file.AppendValue(uint16_t{2});
  file.AppendValue(std::array<char, 16>{"skiff"});
  file.AppendValue(uint64_t{program.size()});
  file.Append(program);

  // A version, the size of what is to be skipped, and the size of the two fields that follow.
  file.AppendValue(std::array<uint16_t, 4>{0, 0, 6, static_cast<uint16_t>(stored.size())});
  file.AppendValue(static_cast<uint32_t>(largest));
  for (const Description::Variable* variable : stored) {
    Writer own;
    const std::string_view weight = own.Finish(own.Write(variable->name, variable->weight->load()));
    constexpr uint32_t kOffset = sizeof(uint32_t);
    file.AppendValue(
        std::array<uint32_t, 2>{static_cast<uint32_t>(weight.size()) + kOffset, kOffset});
    file.Append(weight);
  }
}

}  // namespace skiff::formats
