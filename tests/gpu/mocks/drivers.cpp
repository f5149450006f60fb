// The entry points of libcuda and libamdhip64, and those by which a test controls the two.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <utility>

#include "gpu/mocks/machine.hpp"
#include "runtime/cuda_api.hpp"

namespace plait::mocks {
namespace {

namespace api = runtime::cuda;

thread_local int capture_mode = 0;

/// What both vendors have, by the names in runtime/cuda_api.hpp.
struct Shared {
  Machine& machine;

  void init(unsigned flags) const {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    machine.start();
  }
  static void error_text(int code, const char** text) {
    *text = code == kOutOfMemory ? "out of memory" : "the mock refused";
  }
  void count(int* count) const { *count = machine.device_count(); }
  void device(int* device, int ordinal) const {
    machine.model(ordinal);
    *device = ordinal;
  }
  void name(char* name, int length, int device) const {
    std::snprintf(name, length, "%s", machine.model(device).name.c_str());
  }
  void memory(size_t* bytes, int device) const {
    machine.model(device);
    *bytes = size_t{16} << 30;
  }

  void attribute(int* value, int attribute, int device) const {
    const Model& model = machine.model(device);
    std::map<int, int> values{{api::amd::kGroupThreads, 1024},
                              {api::amd::kUnits, model.units},
                              {api::amd::kSharedBytes, model.shared_bytes},
                              {api::amd::kSubgroup, model.subgroup}};
    if (&machine == &nvidia()) {
      using namespace api::nvidia;
      const int capability = std::stoi(model.architecture.substr(3));
      values = {{kGroupThreads, 1024},
                {kUnits, model.units},
                {kSharedBytes, model.shared_bytes},
                {kSubgroup, model.subgroup},
                {kMajor, capability / 10},
                {kMinor, capability % 10}};
    }
    require(values.contains(attribute), kInvalidValue, "the mock lacks that attribute");
    *value = values[attribute];
  }

  void synchronize() const {
    require(machine.counters["capturing"] == 0, kCaptureUnsupported,
            "a wait for the whole device spoils a capture");
    machine.wait_for_device();
  }
  static void exchange_capture_mode(int* mode) { std::swap(*mode, capture_mode); }
  void may_spoil_a_capture() const {
    require(machine.counters["capturing"] == 0 || capture_mode == api::kRelaxedCapture,
            kCaptureUnsupported, "this call spoils a capture, unless the thread's mode is relaxed");
  }
  void allocate(void** address, size_t bytes) const { *address = machine.allocate(bytes); }
  void free(void* address) const {
    may_spoil_a_capture();
    machine.free(address);
  }

  void write(void* to, const void* from, size_t bytes, void* stream) const {
    machine.resolve(to, bytes);
    machine.enqueue(stream, [=, &m = machine] { std::memcpy(m.resolve(to, bytes), from, bytes); });
  }
  void read(void* to, const void* from, size_t bytes, void* stream) const {
    machine.resolve(from, bytes);
    machine.enqueue(stream, [=, &m = machine] { std::memcpy(to, m.resolve(from, bytes), bytes); });
  }
  void copy(void* to, const void* from, size_t bytes, void* stream) const {
    machine.enqueue(stream, [=, &m = machine] {
      std::memcpy(m.resolve(to, bytes), m.resolve(from, bytes), bytes);
    });
  }

  void create_stream(void** handle, unsigned flags) const {
    require(flags <= 1, kInvalidValue, "there is no such flag");
    auto stream = std::make_shared<Stream>();
    stream->is_blocking = flags == 0;
    *handle = machine.add(std::move(stream));
  }
  void destroy_stream(void* stream) const {
    require(machine.get<Stream>(stream)->pending.empty(), kNotReady,
            "a stream is destroyed while it may still use the host's memory");
    machine.remove<Stream>(stream);
  }
  void finish_stream(void* stream) const {
    may_spoil_a_capture();
    machine.wait(machine.stream(stream)->end());
  }

  void create_event(void** event, unsigned) const {
    *event = machine.add(std::make_shared<Event>());
  }
  void destroy_event(void* event) const { machine.remove<Event>(event); }
  void record_event(void* handle, void* stream) const {
    const std::shared_ptr<Event> event = machine.get<Event>(handle);
    machine.enqueue(stream, [event] {
      const auto now = std::chrono::steady_clock::now().time_since_epoch();
      event->seconds = std::chrono::duration<double>(now).count();
    });
    event->mark = machine.stream(stream)->end();
  }
  void wait_for_event(void* stream, void* event, unsigned) const {
    machine.enqueue(stream, [] {}, {machine.get<Event>(event)->mark});
  }
  void elapsed(float* milliseconds, void* start, void* stop) const {
    const auto time_of = [&](void* handle) {
      const std::shared_ptr<Event> event = machine.get<Event>(handle);
      require(event->mark.stream && event->mark.stream->done >= event->mark.count, kNotReady,
              "an event has not happened yet");
      return event->seconds;
    };
    *milliseconds = static_cast<float>(1e3 * (time_of(stop) - time_of(start)));
  }

  void load(void** module, const void* image) const { *module = machine.load(image); }
  void unload(void* module) const {
    may_spoil_a_capture();
    machine.unload(module);
  }
  void function(void** function, void* module, const char* name) const {
    *function = machine.function(module, name);
  }
  void launch(void* function, unsigned x, unsigned y, unsigned z, unsigned block_x,
              unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream,
              void** params, void** extra) const {
    const Launch launch = machine.prepare(function, {x, y, z}, {block_x, block_y, block_z},
                                          shared_bytes, params, extra);
    machine.enqueue(stream, [launch, &m = machine] { m.run(launch); });
  }
};

struct Node {
  Launch launch;
  std::vector<size_t> after;
};

struct Graph : Object {
  static constexpr const char* kKind = "graph";
  std::deque<Node> nodes;  ///< A node's handle is its address.

  size_t position_of(const void* node) const {
    const auto found =
        std::ranges::find(nodes, node, [](const Node& own) -> const void* { return &own; });
    require(found != nodes.end(), kInvalidValue, "that is no node of the graph");
    return found - nodes.begin();
  }
};

struct Instance : Object {
  static constexpr const char* kKind = "graph instance";
  void* graph = nullptr;
  std::deque<Node> nodes;
};

/// Later nodes go first, wherever their edges let them.
void run_nodes(Machine& machine, const std::deque<Node>& nodes) {
  std::vector<bool> done(nodes.size());
  const std::function<void(size_t)> run = [&](size_t n) {
    if (done[n]) return;
    done[n] = true;
    std::ranges::for_each(nodes[n].after, run);
    machine.run(nodes[n].launch);
  };
  for (size_t n = nodes.size(); n-- > 0;) run(n);
}

struct Nvidia {
  Machine& machine;

  static void version(int* version) {
    const char* setting = std::getenv("PLAIT_MOCK_DRIVER_VERSION");
    *version = setting == nullptr ? 13000 : std::stoi(setting);
  }
  void retain_context(void** context, int device) const {
    machine.model(device);
    *context = reinterpret_cast<void*>(uintptr_t{0x100} + device);
  }
  void release_context(int device) const { machine.model(device); }
  void push_context(void* context) const {
    const auto device = static_cast<int>(reinterpret_cast<uintptr_t>(context) - 0x100);
    machine.model(device);
    machine.contexts().push_back(device);
  }
  void pop_context(void** context) const {
    retain_context(context, machine.current());
    machine.contexts().pop_back();
  }

  void set_attribute(void* function, int attribute, int bytes) const {
    require(attribute == api::nvidia::kDynamicSharedBytes && bytes >= 0 &&
                bytes <= machine.model(machine.current()).shared_bytes,
            kInvalidValue, "the device lacks that much shared memory");
    machine.get<Function>(function)->most_dynamic_bytes = bytes;
  }

  Launch prepare(const api::KernelNode& node) const {
    return machine.prepare(node.function, node.grid, node.block, node.shared_bytes, node.params,
                           node.extra);
  }
  void create_graph(void** graph, unsigned flags) const {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    *graph = machine.add(std::make_shared<Graph>());
  }
  void destroy_graph(void* graph) const { machine.remove<Graph>(graph); }
  void add_node(void** added, void* handle, void* const* before, size_t count,
                const api::KernelNode* params) const {
    const std::shared_ptr<Graph> graph = machine.get<Graph>(handle);
    Node node{prepare(*params)};
    for (size_t n = 0; n < count; ++n) node.after.push_back(graph->position_of(before[n]));
    *added = &graph->nodes.emplace_back(std::move(node));
  }
  void add_edges(void* handle, void* const* from, void* const* to, const api::EarlyEdge*,
                 size_t count) const {
    const std::shared_ptr<Graph> graph = machine.get<Graph>(handle);
    for (size_t n = 0; n < count; ++n)
      graph->nodes[graph->position_of(to[n])].after.push_back(graph->position_of(from[n]));
  }
  void instantiate(void** handle, void* graph, unsigned long long) const {
    auto instance = std::make_shared<Instance>();
    instance->graph = graph;
    instance->nodes = machine.get<Graph>(graph)->nodes;
    *handle = machine.add(std::move(instance));
  }
  void destroy_instance(void* instance) const { machine.remove<Instance>(instance); }
  void set_node(void* handle, void* node, const api::KernelNode* params) const {
    const std::shared_ptr<Instance> instance = machine.get<Instance>(handle);
    instance->nodes.at(machine.get<Graph>(instance->graph)->position_of(node)).launch =
        prepare(*params);
  }
  void launch_graph(void* instance, void* stream) const {
    machine.enqueue(stream, [nodes = machine.get<Instance>(instance)->nodes, &m = machine] {
      run_nodes(m, nodes);
    });
  }
};

struct Amd {
  Machine& machine;

  void current_device(int* device) const { *device = machine.current(); }
  void set_device(int device) const {
    machine.model(device);
    machine.contexts() = {device};
  }
  void properties(void* into, int device) const {
    api::amd::Properties properties{};
    machine.model(device).architecture.copy(properties.architecture,
                                            sizeof(properties.architecture) - 1);
    std::memcpy(into, &properties, sizeof(properties));
  }
  static void take_error() {}
};

Machine& machine_of(const char* vendor) {
  return std::strcmp(vendor, "cuda") == 0 ? nvidia() : amd();
}

}  // namespace

#define PLAIT_SERVE(symbol, Side, machine, name, ...)                                         \
  PLAIT_ENTRY_POINT(symbol, machine().serve(#symbol, [&] { Side{machine()}.name(args...); }), \
                    __VA_ARGS__)
#define PLAIT_BOTH(name, for_nvidia, for_amd, ...)           \
  PLAIT_SERVE(for_nvidia, Shared, nvidia, name, __VA_ARGS__) \
  PLAIT_SERVE(for_amd, Shared, amd, name, __VA_ARGS__)
#define PLAIT_NVIDIA(name, symbol, ...) PLAIT_SERVE(symbol, Nvidia, nvidia, name, __VA_ARGS__)
#define PLAIT_AMD(name, symbol, ...) PLAIT_SERVE(symbol, Amd, amd, name, __VA_ARGS__)

using api::EarlyEdge;
using api::KernelNode;
using api::Result;
PLAIT_DRIVER_FUNCTIONS(PLAIT_BOTH)
PLAIT_NVIDIA_FUNCTIONS(PLAIT_NVIDIA)
PLAIT_NEWER_NVIDIA_FUNCTIONS(PLAIT_NVIDIA)
PLAIT_AMD_FUNCTIONS(PLAIT_AMD)
PLAIT_NVIDIA(version, cuDriverGetVersion, int*)
// For the tests' own producers of arrays.
PLAIT_BOTH(wait_for_event, cuStreamWaitEvent, hipStreamWaitEvent, void*, void*, unsigned)

#pragma GCC visibility push(default)
extern "C" {

// The vendor is "cuda" or "hip".

int64_t plait_mock_counter(const char* vendor, const char* name) {
  Machine& machine = machine_of(vendor);
  const std::lock_guard lock(machine.mutex);
  if (std::strcmp(name, "contexts") == 0) return std::ssize(machine.contexts());
  if (std::strcmp(name, "barriers") == 0) return emulation::barriers_passed();
  return machine.counters[name];
}

/// "capacity", in bytes; or "capturing", as if another library were capturing a stream.
void plait_mock_set(const char* vendor, const char* name, int64_t value) {
  Machine& machine = machine_of(vendor);
  const std::lock_guard lock(machine.mutex);
  machine.counters[name] = value;
}

/// One call of the function fails, after so many have not. With a code of 0, none does.
void plait_mock_inject(const char* vendor, const char* function, int calls_to_spare, int code) {
  Machine& machine = machine_of(vendor);
  const std::lock_guard lock(machine.mutex);
  machine.injections[function] = {calls_to_spare, code};
  if (code == kSuccess) machine.injections.erase(function);
}

/// Those since the last call, a line each.
const char* plait_mock_broken_rules(const char* vendor) {
  Machine& machine = machine_of(vendor);
  const std::lock_guard lock(machine.mutex);
  thread_local std::string text;
  text = std::exchange(machine.broken_rules, "");
  return text.c_str();
}
}
#pragma GCC visibility pop

}  // namespace plait::mocks
