// Reads the tables of a FlatBuffer in place from a file. The FlatBuffers library's accessors would
// need the whole buffer in aligned memory, and a weight's buffer is mostly its elements.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/check.h"
#include "formats/source.h"

namespace skiff::formats {

// Every read is checked against the size of the source. Offsets may be shared, which lets a small
// file describe a huge tree, so the total of the bytes that are read is limited too.
class FlatBuffer {
 public:
  FlatBuffer(const Source& source, int64_t start, int64_t size)
      : source_(source), start_(start), allowance_(kReadsOfEachByte * size) {}

  int64_t start() const { return start_; }

  template <typename T>
  std::vector<T> Array(int64_t offset, int64_t count) {
    const int64_t bytes = count * static_cast<int64_t>(sizeof(T));
    Check(bytes <= source_.size() && (allowance_ -= bytes) >= 0, "a table is malformed");
    std::vector<T> values(count);
    source_.Read(offset, bytes, values.data());
    return values;
  }

  template <typename T>
  T At(int64_t offset) {
    Check((allowance_ -= sizeof(T)) >= 0, "a table is malformed");
    T value;
    source_.Read(offset, sizeof(T), &value);
    return value;
  }

  int64_t Follow(int64_t offset) { return offset + At<uint32_t>(offset); }

 private:
  static constexpr int64_t kReadsOfEachByte = 16;

  const Source& source_;
  int64_t start_;
  int64_t allowance_;
};

class FlatTable {
 public:
  struct Span {
    int64_t offset = 0;
    int64_t count = 0;
  };

  explicit FlatTable(FlatBuffer& buffer) : FlatTable(buffer, buffer.Follow(buffer.start())) {}

  template <typename T>
  T Scalar(int slot) const {
    const std::optional<int64_t> field = Find(slot);
    return field ? buffer_->At<T>(*field) : T{};
  }

  Span Elements(int slot) const {
    const std::optional<int64_t> field = Find(slot);
    if (!field) return {};
    const int64_t vector = buffer_->Follow(*field);
    return {vector + 4, buffer_->At<uint32_t>(vector)};
  }

  template <typename T>
  std::vector<T> Vector(int slot) const {
    const Span span = Elements(slot);
    return buffer_->Array<T>(span.offset, span.count);
  }

  std::string String(int slot) const { return TextOf(Elements(slot)); }

  std::vector<std::string> Strings(int slot) const {
    std::vector<std::string> strings;
    for (int64_t item : Items(slot))
      strings.push_back(TextOf({item + 4, buffer_->At<uint32_t>(item)}));
    return strings;
  }

  std::optional<FlatTable> Table(int slot) const {
    const std::optional<int64_t> field = Find(slot);
    return field ? std::optional(FlatTable(*buffer_, buffer_->Follow(*field))) : std::nullopt;
  }

  std::vector<FlatTable> Tables(int slot) const {
    std::vector<FlatTable> tables;
    for (int64_t item : Items(slot)) tables.push_back({*buffer_, item});
    return tables;
  }

 private:
  FlatTable(FlatBuffer& buffer, int64_t offset)
      : buffer_(&buffer), offset_(offset), layout_(offset - buffer.At<int32_t>(offset)) {}

  // Returns a field's offset, if it is present. The vtable (`layout_`) holds its own size, the
  // table's size, and then the position of each field, as 16-bit numbers.
  std::optional<int64_t> Find(int slot) const {
    const int entry = 4 + 2 * slot;
    const int place =
        entry < buffer_->At<uint16_t>(layout_) ? buffer_->At<uint16_t>(layout_ + entry) : 0;
    return place == 0 ? std::nullopt : std::optional(offset_ + place);
  }

  std::vector<int64_t> Items(int slot) const {
    const Span span = Elements(slot);
    std::vector<int64_t> items;
    for (uint32_t distance : buffer_->Array<uint32_t>(span.offset, span.count))
      items.push_back(span.offset + 4 * std::ssize(items) + distance);
    return items;
  }

  std::string TextOf(Span span) const {
    const std::vector<char> text = buffer_->Array<char>(span.offset, span.count);
    return {text.begin(), text.end()};
  }

  FlatBuffer* buffer_;
  int64_t offset_;
  int64_t layout_;
};

}  // namespace skiff::formats
