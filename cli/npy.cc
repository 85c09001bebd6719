#include "npy.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <utility>

#include "console.h"

namespace skiff::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 32;  // This is NumPy's own limit.
// These are in the order of DType.
constexpr std::array<std::string_view, 10> kTypeCodes = {"f4", "f8", "f2", "u2", "i8",
                                                         "i4", "i2", "i1", "u1", "b1"};

struct Header {
  DType dtype;
  std::vector<int64_t> shape;
  bool big_endian;
  bool fortran_order;
};

std::string_view Take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) Refuse("the .npy header is cut short");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

void Skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dictionary. This returns its text from the value of `key` on.
std::string_view ValueOf(std::string_view dictionary, std::string_view key) {
  const size_t position = dictionary.find(key);
  if (position == std::string_view::npos) Refuse("the .npy header has no '{}'", key);
  dictionary.remove_prefix(position + key.size());
  Skip(dictionary, "'\": ");
  return dictionary;
}

std::vector<int64_t> ParseTuple(std::string_view text) {
  std::vector<int64_t> extents;
  // Python 2 wrote long integers with an L.
  for (Skip(text, "( "); !text.starts_with(')'); Skip(text, "L, ")) {
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
    if (error != std::errc() || extent < 0 || extents.size() == kMaxRank) {
      Refuse("the .npy header has a bad shape");
    }
    extents.push_back(extent);
    text.remove_prefix(end - text.data());
  }
  return extents;
}

Header TakeHeader(std::string_view& bytes) {
  if (!IsNpy(bytes)) Refuse("this is not a .npy file");
  const int version = static_cast<uint8_t>(Take(bytes, kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) Refuse("version {} of the .npy format is unknown", version);
  uint32_t length = 0;
  const std::string_view length_bytes = Take(bytes, version == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view dictionary = Take(bytes, length);

  std::string_view code = ValueOf(dictionary, "descr");
  const bool big_endian = code.starts_with('>');
  Skip(code, "<>|=");
  code = code.substr(0, code.find_first_of("'\""));
  const auto* known = std::ranges::find(kTypeCodes, code);
  if (known == kTypeCodes.end()) {
    Refuse("no model takes the element type '{:.16}': convert the array with astype", code);
  }
  return {static_cast<DType>(known - kTypeCodes.begin()), ParseTuple(ValueOf(dictionary, "shape")),
          big_endian, ValueOf(dictionary, "fortran_order").starts_with("True")};
}

// This runs before anything is allocated, so that a header cannot ask for more than the file holds.
void CheckSize(const Header& header, size_t available) {
  size_t needed = SizeOf(header.dtype);
  for (const int64_t extent : header.shape) {
    if (__builtin_mul_overflow(needed, extent, &needed)) Refuse("the .npy shape is too large");
  }
  if (needed != available) {
    Refuse("{} {} takes {} bytes, but the file holds {}{}", NameOf(header.dtype),
           ShapeText(header.shape), needed, available,
           available < needed ? ": it is cut short" : "");
  }
}

void CopyFromFortranOrder(std::string_view source, Tensor& tensor) {
  const std::vector<int64_t>& shape = tensor.shape();
  const size_t width = SizeOf(tensor.dtype());
  auto* target = static_cast<char*>(tensor.raw());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    int64_t position = 0;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      position = position * shape[axis] + rest % shape[axis];
    }
    std::memcpy(target + i * width, &source[position * width], width);
  }
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor ParseNpy(std::string_view bytes) {
  const Header header = TakeHeader(bytes);
  CheckSize(header, bytes.size());
  Tensor tensor(header.dtype, header.shape);
  auto* const begin = static_cast<char*>(tensor.raw());
  auto* const end = begin + bytes.size();
  if (header.fortran_order) {
    CopyFromFortranOrder(bytes, tensor);
  } else {
    bytes.copy(begin, bytes.size());
  }
  if (header.big_endian) {
    const size_t width = SizeOf(header.dtype);
    for (char* element = begin; element != end; element += width) {
      std::reverse(element, element + width);
    }
  }
  if (header.dtype == DType::kBool) {
    std::replace_if(begin, end, [](char byte) { return byte != 0; }, 1);
  }
  return tensor;
}

void WriteNpy(const std::filesystem::path& path, const Tensor& tensor) {
  std::string header = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
      SizeOf(tensor.dtype()) == 1 ? '|' : '<', kTypeCodes.at(static_cast<size_t>(tensor.dtype())),
      fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  // The elements start at a multiple of 64, after the magic, the version and the length.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ') += '\n';

  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size() % 256)
       << static_cast<char>(header.size() / 256) << header;
  file.write(static_cast<const char*>(tensor.raw()), static_cast<std::streamsize>(tensor.bytes()));
  file.close();
  if (!file) Refuse("cannot write {}: {}", path.string(), std::strerror(errno));
}

}  // namespace skiff::cli
