#include "formats/lite_writer.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/check.h"
#include "formats/program.h"

namespace skiff::formats {
namespace {

using Reference = flatbuffers::Offset<void>;

// A field of a table holds a number, or a reference to something that has already been written.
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
      blocks.push_back(Table(
          At(fbs::BlockDesc::kIndex, block.index), At(fbs::BlockDesc::kParentIndex, block.parent),
          At(fbs::BlockDesc::kVars, block.variables), At(fbs::BlockDesc::kOps, block.operators)));
    }
    return Table(
        At(fbs::ProgramDesc::kBlocks, blocks),
        At(fbs::ProgramDesc::kVersion, Table(At(fbs::Version::kVersion, description.release))));
  }

  Reference Write(const std::string& name, const Tensor& tensor) {
    const Reference elements =
        builder_.CreateVector(static_cast<const uint8_t*>(tensor.raw()), tensor.bytes()).Union();
    const Reference contents =
        Table(At(fbs::ParamTensor::kLodLevel, 0), At(fbs::ParamTensor::kLod, Ints()),
              At(fbs::ParamTensor::kDims, tensor.shape()),
              At(fbs::ParamTensor::kDataType, static_cast<int32_t>(VarTypeOf(tensor.dtype()))),
              At(fbs::ParamTensor::kData, elements));
    return Table(At(fbs::ParamDesc::kVersion, Table(At(fbs::ParamVersion::kVersion, 0),
                                                    At(fbs::ParamVersion::kModelVersion, 0))),
                 At(fbs::ParamDesc::kName, name),
                 At(fbs::ParamDesc::kVariableType, fbs::ParamDesc::kHoldsTensor),
                 At(fbs::ParamDesc::kVariable, contents));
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
      sequences =
          Table(At(fbs::LodTensorDesc::kTensor,
                   Table(At(fbs::TensorDesc::kDataType, static_cast<int32_t>(variable.data_type)),
                         At(fbs::TensorDesc::kDims, variable.shape))),
                At(fbs::LodTensorDesc::kLodLevel, int32_t{variable.has_sequences}));
    }
    const Reference type = Table(At(fbs::VarType::kType, static_cast<int32_t>(variable.kind)),
                                 At(fbs::VarType::kLodTensor, sequences));
    return Table(At(fbs::VarDesc::kName, variable.name), At(fbs::VarDesc::kType, type),
                 At(fbs::VarDesc::kPersistable, uint8_t{variable.persistable}));
  }

  Reference Write(const Description::Slot& slot) {
    return Table(At(fbs::OpVar::kParameter, slot.name), At(fbs::OpVar::kArguments, slot.variables));
  }

  Reference Write(const Description::Attribute& attribute) {
    const int slot = ValueFieldOf<fbs::OpAttr>(attribute.type).value();
    return std::visit(
        [&](const auto& value) {
          return Table(At(fbs::OpAttr::kName, attribute.name),
                       At(fbs::OpAttr::kType, static_cast<int32_t>(attribute.type)),
                       At(slot, value));
        },
        attribute.value);
  }

  Reference Write(const Description::Operator& op) {
    return Table(At(fbs::OpDesc::kType, op.type), At(fbs::OpDesc::kInputs, op.inputs),
                 At(fbs::OpDesc::kOutputs, op.outputs), At(fbs::OpDesc::kAttrs, op.attributes));
  }

  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

void WriteLiteFile(const Description& description, DraftFile& file) {
  constexpr int64_t kLargestWeight = 2'000'000'000;  // A FlatBuffer has less than 2 GiB.
  std::vector<const Description::Variable*> stored;
  int64_t largest = 0;
  for (const Description::Variable& variable : description.blocks.front().variables) {
    if (variable.weight == nullptr) continue;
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

  // The weights' header has a version, the size of a section to skip, and the size in bytes of the
  // two fields that follow: the number of weights and the size of the largest.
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
