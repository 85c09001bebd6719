#include "run/job.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/os/path.h"
#include "errors.h"
#include "image/formats.h"
#include "run/slots.h"

namespace skiff::tasks {
namespace {

using Work = std::function<Delivery(const Image&, const ShouldStop&)>;

// A page that has been started and not yet delivered.
struct Flight {
  Page page;
  std::shared_ptr<const Pages> file;
  Delivery delivery;
  bool is_done = false;
};

// Steps through the pages of all inputs, and opens each file when its turn comes.
class Cursor {
 public:
  Cursor(const std::vector<Input>& inputs, const JobOptions& options, const Call& call)
      : inputs_(inputs), options_(options.documents) {
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const auto* path = std::get_if<std::filesystem::path>(&inputs[i]);
      std::error_code ignored;  // Opening the file tells of it.
      if (path != nullptr && std::filesystem::is_directory(*path, ignored)) {
        for (ListedFile& file : ListDocuments(*path, [&] { return call.ShouldStopNow(); })) {
          if (!options.should_skip || !options.should_skip(file.path))
            files_.push_back({i, std::move(file)});
        }
      } else {
        files_.push_back({i, {path != nullptr ? *path : ""}});
      }
    }
  }

  bool has_ended() const { return file_ == files_.size(); }

  Flight Next(const ShouldStop& should_stop) {
    const File& file = files_[file_];
    Page page = {
        .file = os::ToText(file.listed.path), .input = file.input, .number = 0, .pages = 0};
    try {
      if (!open_) open_ = std::make_shared<const Pages>(Open(file, should_stop));
      page.number = ++page_;
      page.pages = open_->count;
    } catch (const std::exception& error) {
      page.error = error.what();
    }
    page.progress = (file_ + (open_ ? 1.0 * page.number / page.pages : 1)) / files_.size();
    Flight flight = {std::move(page), open_};
    if (flight.page.number == flight.page.pages) {
      open_.reset();
      page_ = 0;
      ++file_;
    }
    return flight;
  }

 private:
  struct File {
    int input;
    ListedFile listed;
  };

  Pages Open(const File& file, const ShouldStop& should_stop) const {
    Check(file.listed.error.empty(), "{}", file.listed.error);
    if (const auto* image = std::get_if<Image>(&inputs_[file.input])) {
      Check(image->width() > 0, "the picture is empty");
      return {1, [image](int, const ShouldStop&) { return *image; }};
    }
    if (const auto* document = std::get_if<Document>(&inputs_[file.input])) {
      return {document->pages(), std::bind_front(&Document::Page, document)};
    }
    return OpenPages(file.listed.path, options_, should_stop);
  }

  const std::vector<Input>& inputs_;
  DocumentOptions options_;
  std::vector<File> files_;
  size_t file_ = 0;
  int page_ = 0;
  std::shared_ptr<const Pages> open_;
};

class Job {
 public:
  Job(const std::vector<Input>& inputs, const JobOptions& options, int concurrency,
      const Work& work)
      : call_(options.should_stop),
        concurrency_(std::max(concurrency, 1)),
        work_(work),
        cursor_(inputs, options, call_) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  ~Job() {
    {
      const std::scoped_lock lock(mutex_);
      is_over_ = true;
    }
    has_room_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  void Run(const Delivery& failed) {
    if (cursor_.has_ended()) return;
    std::unique_lock lock(mutex_);
    workers_.emplace_back(&Job::Serve, this);
    while (!has_started_all_ || !flights_.empty()) {
      const bool is_ready = has_result_.wait_for(lock, kPollInterval, [&] {
        return fault_ || (!flights_.empty() && flights_.front().is_done);
      });
      if (fault_) std::rethrow_exception(fault_);
      const Flight* first = is_ready ? &flights_.front() : nullptr;
      lock.unlock();
      call_.ThrowIfStopped();
      if (is_ready) (first->page.error.empty() ? first->delivery : failed)(first->page);
      lock.lock();
      if (!is_ready) continue;
      // Its memory is freed outside the lock.
      Flight delivered = std::move(flights_.front());
      flights_.pop_front();
      lock.unlock();
      delivered = {};
      has_room_.notify_one();
      lock.lock();
    }
  }

 private:
  void Serve() {
    try {
      while (Flight* flight = Start()) {
        if (flight->page.error.empty()) Process(*flight);
        const std::scoped_lock lock(mutex_);
        flight->is_done = true;
        if (flight == &flights_.front()) has_result_.notify_one();
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      fault_ = std::current_exception();
      has_result_.notify_one();
    }
  }

  // Returns null if there is nothing more to do.
  Flight* Start() {
    const std::scoped_lock turn(cursor_mutex_);
    if (cursor_.has_ended()) return nullptr;
    std::unique_lock lock(mutex_);
    // Each worker may run one page ahead of a slow one, and no further.
    has_room_.wait(lock, [&] { return is_over_ || flights_.size() < 2 * concurrency_; });
    if (is_over_) return nullptr;
    lock.unlock();
    Flight flight = cursor_.Next(should_stop_);
    lock.lock();
    if (is_over_) return nullptr;
    has_started_all_ = cursor_.has_ended();
    if (!has_started_all_ && workers_.size() < concurrency_) TryAddWorker();
    return &flights_.emplace_back(std::move(flight));
  }

  void TryAddWorker() {
    try {
      workers_.emplace_back(&Job::Serve, this);
    } catch (const std::system_error&) {
      concurrency_ = workers_.size();  // The system has no more threads to give.
    }
  }

  void Process(Flight& flight) const {
    try {
      flight.page.image =
          std::exchange(flight.file, nullptr)->decode(flight.page.number - 1, should_stop_);
      flight.delivery = work_(flight.page.image, should_stop_);
    } catch (const std::exception& error) {
      flight.page.error = *error.what() != '\0' ? error.what() : "unknown error";
    }
  }

  Call call_;
  ShouldStop should_stop_ = [this] { return is_over_ || call_.ShouldStopNow(); };
  size_t concurrency_;
  const Work& work_;

  std::mutex cursor_mutex_;  // It is taken before `mutex_`.
  Cursor cursor_;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_result_;
  std::deque<Flight> flights_;  // In the pages' order.
  std::vector<std::thread> workers_;
  std::exception_ptr fault_;
  bool has_started_all_ = false;
  std::atomic<bool> is_over_ = false;
};

}  // namespace

void RunJob(const std::vector<Input>& inputs, const JobOptions& options, int concurrency,
            const Work& work, const Delivery& failed) {
  CheckOptions(options.documents);
  Job(inputs, options, concurrency, work).Run(failed);
}

}  // namespace skiff::tasks
