#include "save.h"

#include <unistd.h>

#include <fstream>
#include <utility>

#include "skiff/error.h"

namespace paddle::lite_api {
namespace {

namespace fs = std::filesystem;

// The earliest possible time if the file is gone.
fs::file_time_type TimeWritten(const fs::path& file) {
  std::error_code ignored;
  return fs::last_write_time(file, ignored);
}

// A file that is written beside its target, and removed unless it is committed.
class Draft {
 public:
  explicit Draft(const fs::path& target)
      : target_(target),
        path_(target.string() + ".part" + std::to_string(gettid())),
        stream_(path_, std::ios::binary) {}
  ~Draft() { unlink(path_.c_str()); }

  std::ostream& stream() { return stream_; }
  void Close() {
    stream_.close();
    if (!stream_) throw skiff::Error("cannot write " + target_.string());
  }
  void Commit() { fs::rename(path_, target_); }

 private:
  fs::path target_;
  fs::path path_;
  std::ofstream stream_;
};

}  // namespace

Origin::Origin(const std::vector<fs::path>& files) {
  for (const fs::path& file : files) parts_.push_back({"", fs::absolute(file), TimeWritten(file)});
}

Origin::Origin(std::string program, std::string weights) {
  parts_.push_back({std::move(program)});
  parts_.push_back({std::move(weights)});
}

void Origin::SaveTo(const fs::path& folder) const {
  fs::create_directories(folder);
  Draft program(folder / "model");
  Draft weights(folder / "params");
  for (const Part& part : parts_) {
    std::ostream& target = &part == &parts_.front() ? program.stream() : weights.stream();
    target << part.bytes;
    if (part.file.empty()) continue;
    target << std::ifstream(part.file, std::ios::binary).rdbuf();
    if (!target || TimeWritten(part.file) != part.written) {
      throw skiff::Error("cannot copy " + part.file.string() + " to " + folder.string() +
                         ": it has changed since it was loaded, or there is no room");
    }
  }
  program.Close();
  weights.Close();
  weights.Commit();
  program.Commit();
}

}  // namespace paddle::lite_api
