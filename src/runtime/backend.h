// The interface that the back end of each device implements.
//
//   Backend --Compile--> Executable --Start--> Execution
//                        in the Model:         in a Session:
//                        immutable, shared     one caller's state
#pragma once

#include <map>
#include <memory>
#include <span>
#include <typeindex>
#include <vector>

#include "ir/graph.h"
#include "skiff/model.h"
#include "skiff/session.h"

namespace skiff::runtime {

// Consecutive nodes that one back end runs. All their symbols are bound before the first of them.
// Constants are neither nodes nor inputs here: the back end gets them from reference::Evaluate.
// The graph is gone after Compile.
struct Partition {
  // An output that is an input with more appended along `axis`, such as a KV cache. Both lie in the
  // input's memory, which has room for `capacity` along that axis.
  struct Growth {
    int input;
    int output;
    int axis;
    ir::Dim capacity;
  };

  std::vector<const ir::Node*> nodes;
  std::vector<const ir::Value*> inputs;
  std::vector<const ir::Value*> outputs;
  std::vector<Growth> growths;  // Only a back end's own loops have any.
};

// What all the partitions of a back end share within a session, such as its arena and threads.
class Workspace {
 public:
  virtual ~Workspace() = default;
  virtual size_t ReleaseMemory() = 0;
};

class Workspaces {
 public:
  // The session's one T, made from `args` if it is the first to ask.
  template <typename T, typename... Args>
  T& Get(const Args&... args) {
    if (!by_type_.contains(typeid(T))) by_type_.emplace(typeid(T), std::make_unique<T>(args...));
    return static_cast<T&>(*by_type_.at(typeid(T)));
  }

  size_t ReleaseMemory() {
    size_t bytes = 0;
    for (auto& entry : by_type_) bytes += entry.second->ReleaseMemory();
    return bytes;
  }

  int threads = 0;  // See SessionOptions::threads.

 private:
  std::map<std::type_index, std::unique_ptr<Workspace>> by_type_;
};

enum class Residence { kHost, kGpu };

struct Request {
  std::span<const Tensor* const> inputs;
  std::span<Tensor* const> outputs;  // The execution resets and fills these.
  ir::Bindings& bindings;            // They meet the graph's requirements.
  // False if the last Run of this execution succeeded, and with the same bindings.
  bool extents_changed = true;
  std::vector<StepProfile>* profile = nullptr;  // If set, each step is timed and appended.
  // Where each output is wanted. Only a back end that reads GPU memory need look at this.
  std::span<const Residence> residences;
};

class Execution {
 public:
  virtual ~Execution() = default;
  virtual void Run(const Request& request) = 0;
  // Frees what it holds outside its Workspace, and returns how many bytes that was.
  virtual size_t ReleaseMemory() { return 0; }
};

class Executable {
 public:
  virtual ~Executable() = default;
  virtual std::unique_ptr<Execution> Start(Workspaces& workspaces) const = 0;
  virtual std::vector<StepInfo> Steps() const = 0;
  // Whether its inputs may be in GPU memory. If not, they are copied to the host first.
  virtual bool ReadsGpuMemory() const { return false; }
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual bool Takes(const ir::Node& node) const = 0;
  virtual std::unique_ptr<Executable> Compile(const Partition& partition) const = 0;
  // Compiles a While that it does not take into a partition, if it can keep the states on its
  // device from round to round, and otherwise returns null. The result has the node's inputs and
  // outputs, and binds its symbols. `bound_symbols` are bound before the body runs, its own among
  // them.
  virtual std::unique_ptr<Executable> CompileLoop(const ir::Node&, int /*bound_symbols*/) const {
    return nullptr;
  }
};

// What profiles and listings say of a step, kept after its node is gone.
class StepRecord {
 public:
  // `kernel` replaces the primitive's name if it is not empty.
  StepRecord(const ir::Node& node, std::string_view device, std::string_view kernel = {});

  const StepInfo& info() const { return info_; }
  StepProfile Profile(const ir::Bindings& bind, double seconds) const;

 private:
  StepInfo info_;
  ir::Shape shape_;
  ir::Dim flops_;
  ir::Dim bytes_;
};

}  // namespace skiff::runtime
