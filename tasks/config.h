// Reads the YAML file in which an exported model describes its pre- and post-processing.
#pragma once

#include <yaml-cpp/yaml.h>

#include <array>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "errors.h"

namespace skiff::tasks {

// A place in the file, which may be absent. A value of the wrong kind throws, and names the place.
class Setting {
 public:
  Setting() = default;
  Setting(const YAML::Node& node, std::string path);
  Setting(const Setting&) = default;
  // Assigning to a YAML node would change the document.
  Setting& operator=(const Setting&) = delete;
  ~Setting() = default;

  // False if it is absent or null.
  explicit operator bool() const { return !node_.IsNull(); }
  bool is_list() const { return node_.IsSequence(); }
  bool is_map() const { return node_.IsMap(); }
  // Such as "det/inference.yml: PostProcess.thresh".
  const std::string& path() const { return path_; }

  Setting operator[](const std::string& key) const;
  std::vector<std::string> Keys() const;
  // The items of a list. A lone value is a list of one, and an absent one is empty.
  std::vector<Setting> Items() const;

  std::string Text() const;
  std::vector<std::string> Texts() const;
  // A number may be a quotient, such as 1./255.
  double Number() const;
  int Integer() const;
  // A positive number of pixels.
  int Side() const;
  bool Flag() const;
  // One number for each colour, or one for all.
  std::array<float, 3> Colours() const;

  std::string TextOr(const std::string& absent) const { return *this ? Text() : absent; }
  double NumberOr(double absent) const { return *this ? Number() : absent; }
  int IntegerOr(int absent) const { return *this ? Integer() : absent; }
  int SideOr(int absent) const { return *this ? Side() : absent; }
  bool FlagOr(bool absent) const { return *this ? Flag() : absent; }

 private:
  YAML::Node node_;
  std::string path_;
};

// Throws if a map has other keys than these.
void ExpectOnly(const Setting& settings, std::initializer_list<std::string_view> known);

struct Step {
  std::string name;
  Setting settings;
};

// Reads a list whose items are either `Name: {settings}` or `{type: Name, settings}`.
std::vector<Step> StepsOf(const Setting& list);

// `model` is a folder or a program file. Returns the folder.
std::filesystem::path FolderOf(const std::filesystem::path& model);
// Reads `inference.yml`, `infer_cfg.yml` or `deploy.yaml` beside the model. The result is absent if
// there is none.
Setting ReadConfig(const std::filesystem::path& model);

// Reads a whole file of text, without a byte order mark. Throws unless it is UTF-8.
std::string ReadText(const std::filesystem::path& file);
// Returns its lines without their endings, and without the empty ones at its end.
std::vector<std::string> ReadLines(const std::filesystem::path& file);

}  // namespace skiff::tasks
