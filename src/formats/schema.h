// The numbers that Paddle's files are made of: the codes of types, the field numbers of its
// framework.proto, and the table slots of Paddle-Lite's framework.fbs and param.fbs. Readers and
// writers take them from here. Each struct stands for the message or table of the same name.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "skiff/tensor.h"

namespace skiff::formats {

// One list holds both the element types of tensors and the kinds of variables.
enum class VarType : int32_t {
  kBool = 0,
  kInt16 = 1,
  kInt32 = 2,
  kInt64 = 3,
  kFloat16 = 4,
  kFloat32 = 5,
  kFloat64 = 6,
  kLodTensor = 7,
  kSelectedRows = 8,
  kFeedMinibatch = 9,
  kFetchList = 10,
  kStepScopes = 11,
  kLodRankTable = 12,
  kLodTensorArray = 13,
  kRaw = 17,
  kSizeT = 19,
  kUInt8 = 20,
  kInt8 = 21,
  kBFloat16 = 22,
  kComplex64 = 23,
  kComplex128 = 24,
};

inline constexpr std::pair<VarType, DType> kElementTypes[] = {
    {VarType::kBool, DType::kBool},       {VarType::kInt16, DType::kInt16},
    {VarType::kInt32, DType::kInt32},     {VarType::kInt64, DType::kInt64},
    {VarType::kFloat16, DType::kFloat16}, {VarType::kFloat32, DType::kFloat32},
    {VarType::kFloat64, DType::kFloat64}, {VarType::kUInt8, DType::kUInt8},
    {VarType::kInt8, DType::kInt8},       {VarType::kBFloat16, DType::kBFloat16}};

// Returns the element type that has this number in VarType, or nothing if Skiff lacks it.
constexpr std::optional<DType> DTypeFromCode(int64_t code) {
  for (const auto& [type, dtype] : kElementTypes) {
    if (static_cast<int64_t>(type) == code) return dtype;
  }
  return {};
}

constexpr VarType VarTypeOf(DType dtype) {
  for (const auto& [type, known] : kElementTypes) {
    if (known == dtype) return type;
  }
  return VarType::kRaw;
}

// The type of an operator's attribute.
enum class AttrType : int32_t {
  kNone = -1,  // JSON programs have no such codes.
  kInt = 0,
  kFloat = 1,
  kString = 2,
  kInts = 3,
  kFloats = 4,
  kStrings = 5,
  kBool = 6,
  kBools = 7,
  kBlock = 8,
  kLong = 9,
  kBlocks = 10,
  kLongs = 11,
  kFloat64s = 12,
  kVar = 13,
  kVars = 14,
  kFloat64 = 15,
};

// Field numbers in protobuf programs.
namespace proto {

struct ProgramDesc {
  enum { kBlocks = 1, kVersion = 4, kOpVersionMap = 5 };
};
struct Version {
  enum { kVersion = 1 };
};
struct OpVersionMap {
  enum { kPair = 1 };
};
struct OpVersionPair {
  enum { kOpName = 1 };
};
struct BlockDesc {
  enum { kIndex = 1, kParentIndex = 2, kVars = 3, kOps = 4 };
};
struct VarDesc {
  enum { kName = 1, kType = 2, kPersistable = 3 };
};
struct VarType {
  enum { kType = 1, kLodTensor = 3, kTensorArray = 4 };
};
// An array of tensors is described by the same fields.
struct LodTensorDesc {
  enum { kTensor = 1, kLodLevel = 2 };
};
struct TensorDesc {
  enum { kDataType = 1, kDims = 2 };
};
struct OpDesc {
  enum { kInputs = 1, kOutputs = 2, kType = 3, kAttrs = 4 };
};
struct OpVar {
  enum { kParameter = 1, kArguments = 2 };
};
struct OpAttr {
  // clang-format off
  enum {
    kName = 1, kType = 2, kInt = 3, kFloat = 4, kString = 5, kInts = 6, kFloats = 7, kStrings = 8,
    kBool = 10, kBools = 11, kBlock = 12, kLong = 13, kBlocks = 14, kLongs = 15, kFloat64s = 16,
    kVar = 17, kVars = 18, kFloat64 = 19, kScalar = 20, kScalars = 21,
  };
  // clang-format on
};
struct Scalar {
  enum { kBool = 2, kInt = 3, kReal = 4, kComplex = 5 };
};

}  // namespace proto

// Table slots in the FlatBuffers of .nb files, versions 1 and 2.
namespace fbs {

struct ProgramDesc {
  enum { kBlocks = 0, kVersion = 1 };
};
struct Version {
  enum { kVersion = 0 };
};
struct BlockDesc {
  enum { kIndex = 0, kParentIndex = 1, kVars = 2, kOps = 3 };
};
struct VarDesc {
  enum { kName = 0, kType = 1, kPersistable = 2 };
};
struct VarType {
  enum { kType = 0, kLodTensor = 2 };
};
struct LodTensorDesc {
  enum { kTensor = 0, kLodLevel = 1 };
};
struct TensorDesc {
  enum { kDataType = 0, kDims = 1 };
};
struct OpDesc {
  enum { kType = 0, kInputs = 1, kOutputs = 2, kAttrs = 3 };
};
struct OpVar {
  enum { kParameter = 0, kArguments = 1 };
};
struct OpAttr {
  // clang-format off
  enum {
    kName = 0, kType = 1, kInt = 2, kFloat = 3, kString = 4, kInts = 5, kFloats = 6, kStrings = 7,
    kBool = 8, kBools = 9, kBlock = 10, kLong = 11, kLongs = 13, kFloat64 = 14, kFloat64s = 15,
  };
  // clang-format on
};

struct CombinedParamsDesc {
  enum { kParams = 0 };
};
// The variable is a union, so one slot says which table the next one holds.
struct ParamDesc {
  enum { kVersion = 0, kName = 1, kVariableType = 2, kVariable = 3 };
  static constexpr uint8_t kHoldsTensor = 1;
};
struct ParamVersion {
  enum { kVersion = 0, kModelVersion = 1 };
};
struct ParamTensor {
  enum { kLodLevel = 0, kLod = 1, kDims = 2, kDataType = 3, kData = 4 };
};

}  // namespace fbs

// Returns the field or slot that holds the value of an attribute, for the types that Skiff writes.
// `OpAttr` is proto::OpAttr or fbs::OpAttr.
template <typename OpAttr>
constexpr std::optional<int> ValueFieldOf(AttrType type) {
  using enum AttrType;
  constexpr std::pair<AttrType, int> kFields[] = {
      {kInt, OpAttr::kInt},          {kFloat, OpAttr::kFloat},   {kString, OpAttr::kString},
      {kInts, OpAttr::kInts},        {kFloats, OpAttr::kFloats}, {kStrings, OpAttr::kStrings},
      {kBool, OpAttr::kBool},        {kBools, OpAttr::kBools},   {kBlock, OpAttr::kBlock},
      {kLong, OpAttr::kLong},        {kLongs, OpAttr::kLongs},   {kFloat64, OpAttr::kFloat64},
      {kFloat64s, OpAttr::kFloat64s}};
  for (const auto& [known, field] : kFields) {
    if (known == type) return field;
  }
  return {};
}

// Version 0 of the .nb format numbers the element types as VarType does up to kFloat64. These
// follow, in this order.
inline constexpr VarType kLiteV0TypesAfterFloat64[] = {
    VarType::kSizeT,        VarType::kUInt8,         VarType::kInt8,      VarType::kLodTensor,
    VarType::kSelectedRows, VarType::kFeedMinibatch, VarType::kFetchList, VarType::kStepScopes,
    VarType::kLodRankTable, VarType::kLodTensorArray};

}  // namespace skiff::formats
