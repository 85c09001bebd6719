#include "image/font.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>

#include "base/os/file.h"
#include "base/os/folders.h"
#include "base/os/path.h"
#include "image/source.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#define STBTT_STATIC
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb_easy_font.h>
#include <stb_truetype.h>
#pragma GCC diagnostic pop

namespace skiff::tasks {
namespace {

namespace fs = std::filesystem;

constexpr float kBaseline = 0.78F;
constexpr float kEm = 0.86F;

// Plain sans-serif faces come first, as far as their names tell.
std::vector<fs::path> FontFiles() {
  std::vector<fs::path> files;
  for (const fs::path& folder : os::FontFolders()) {
    std::error_code error;
    for (fs::recursive_directory_iterator next(
             folder, fs::directory_options::skip_permission_denied, error);
         !error && next != fs::recursive_directory_iterator(); next.increment(error)) {
      const fs::path kind = next->path().extension();
      if (kind == ".ttf" || kind == ".otf" || kind == ".ttc") files.push_back(next->path());
    }
  }
  std::ranges::sort(files, {}, [](const fs::path& file) {
    const std::string name = os::ToText(file.stem());
    const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
    const bool is_styled = has("Bold") || has("Italic") || has("Oblique") || has("Light") ||
                           has("Thin") || has("Black") || has("Mono");
    return std::tuple(is_styled, !has("Sans"), name.size(), name);
  });
  return files;
}

// The font parser trusts its file, so one that is cut short must not reach it.
bool HasAllTables(std::string_view file, size_t start) {
  const size_t tables = BigEndian(file, start + 4, 2);
  for (size_t entry = start + 12; entry < start + 12 + 16 * tables; entry += 16) {
    const size_t end = size_t{BigEndian(file, entry + 8, 4)} + BigEndian(file, entry + 12, 4);
    if (std::max(entry + 16, end) > file.size()) return false;
  }
  return tables > 0;
}

struct Font {
  std::shared_ptr<const char> file;
  stbtt_fontinfo info;
};

std::optional<Font> OpenFont(const fs::path& path) try {
  const os::File file = os::File::OpenWithoutWaiting(path);
  const size_t size = file.status().size;
  if (size < 16) return {};
  const std::shared_ptr<const char> memory = file.Map(size);
  const auto* bytes = reinterpret_cast<const unsigned char*>(memory.get());
  const int start = stbtt_GetFontOffsetForIndex(bytes, 0);
  stbtt_fontinfo font = {};
  if (start < 0 || !HasAllTables({memory.get(), size}, start) ||
      stbtt_InitFont(&font, bytes, start) == 0) {
    return {};
  }
  return Font{memory, font};
} catch (const std::system_error&) {
  return {};
}

// Adds a Bézier curve of any degree, as straight pieces.
void AddCurve(const Contour& controls, Contour& contour) {
  constexpr int kPieces = 6;
  for (int piece = 1; piece <= kPieces; ++piece) {
    const float t = static_cast<float>(piece) / kPieces;
    Contour points = controls;
    for (; points.size() > 1; points.pop_back()) {
      for (size_t i = 0; i + 1 < points.size(); ++i) {
        points[i] = {std::lerp(points[i].x, points[i + 1].x, t),
                     std::lerp(points[i].y, points[i + 1].y, t)};
      }
    }
    contour.push_back(points[0]);
  }
}

Glyph Outline(const stbtt_fontinfo& font, int index) {
  const float scale = stbtt_ScaleForMappingEmToPixels(&font, kEm);
  const auto at = [&](float x, float y) { return Point{x * scale, kBaseline - y * scale}; };
  int advance = 0;
  stbtt_GetGlyphHMetrics(&font, index, &advance, nullptr);
  Glyph glyph = {.advance = advance * scale};
  stbtt_vertex* vertices = nullptr;
  const int count = stbtt_GetGlyphShape(&font, index, &vertices);
  for (const stbtt_vertex& vertex : std::span(vertices, count)) {
    if (vertex.type == STBTT_vmove || glyph.contours.empty()) glyph.contours.emplace_back();
    Contour& contour = glyph.contours.back();
    const Point end = at(vertex.x, vertex.y);
    if (contour.empty() || vertex.type == STBTT_vline) {
      contour.push_back(end);
    } else if (vertex.type == STBTT_vcurve) {
      AddCurve({contour.back(), at(vertex.cx, vertex.cy), end}, contour);
    } else {
      AddCurve({contour.back(), at(vertex.cx, vertex.cy), at(vertex.cx1, vertex.cy1), end},
               contour);
    }
  }
  stbtt_FreeShape(&font, vertices);
  return glyph;
}

Glyph BuiltIn(char32_t character) {
  if (character < ' ' || character > '~') {
    return {{{{0.1F, 0.15F}, {0.7F, 0.15F}, {0.7F, 0.85F}, {0.1F, 0.85F}},
             {{0.16F, 0.21F}, {0.16F, 0.79F}, {0.64F, 0.79F}, {0.64F, 0.21F}}},
            0.8F};
  }
  constexpr float kScale =
      1.0F / 11;  // The font is 9 units tall, of which 7 are above its baseline.
  struct Vertex {
    float x, y, unused[2];
  } corners[64][4];
  char text[] = {static_cast<char>(character), '\0'};
  const int count = stb_easy_font_print(0, 0, text, nullptr, corners, sizeof(corners));
  Glyph glyph = {.advance = stb_easy_font_width(text) * kScale};
  for (const auto& rectangle : std::span(corners, count)) {
    Contour& contour = glyph.contours.emplace_back();
    for (const Vertex& v : rectangle)
      contour.push_back({v.x * kScale, kBaseline + (v.y - 7) * kScale});
  }
  return glyph;
}

class Fonts {
 public:
  const Glyph& Find(char32_t character) {
    const std::scoped_lock lock(mutex_);
    const auto known = glyphs_.find(character);
    return known != glyphs_.end() ? known->second : glyphs_[character] = Search(character);
  }

 private:
  Glyph Search(char32_t character) {
    for (size_t i = 0; i < files_.size(); ++i) {
      if (i == opened_.size()) opened_.push_back(OpenFont(files_[i]));
      const int index = opened_[i] ? stbtt_FindGlyphIndex(&opened_[i]->info, character) : 0;
      if (index != 0) return Outline(opened_[i]->info, index);
    }
    return BuiltIn(character);
  }

  std::mutex mutex_;
  std::vector<fs::path> files_ = FontFiles();
  std::vector<std::optional<Font>> opened_;
  std::map<char32_t, Glyph> glyphs_;
};

}  // namespace

std::vector<const Glyph*> GlyphsOf(std::string_view text) {
  static Fonts& fonts = *new Fonts;
  std::vector<const Glyph*> glyphs;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int ones = std::countl_one(lead);
    char32_t character = lead & 0x7f >> ones;
    for (int i = 1; i < std::min(ones, 4) && at < text.size(); ++i) {
      character = character << 6 | (text[at++] & 0x3f);
    }
    glyphs.push_back(&fonts.Find(character));
  }
  return glyphs;
}

}  // namespace skiff::tasks
