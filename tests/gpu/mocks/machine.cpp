#include "gpu/mocks/machine.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

namespace plait::mocks {
namespace {

/// No processor accepts such an address.
constexpr uintptr_t kFirstAddress = 0x7a5a'0000'0000'0000;
constexpr size_t kPage = 1 << 16;
/// The rest of a larger allocation is left untouched, so that it costs nothing.
constexpr size_t kMostPoisoned = 16 << 20;

size_t round_up(size_t a, size_t multiple) { return (a + multiple - 1) / multiple * multiple; }

std::shared_ptr<char> fenced(size_t bytes) {
  const size_t usable = round_up(bytes, kPage);
  void* pages = mmap(nullptr, usable + 2 * kPage, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw Refusal{kOutOfMemory};
  char* first = static_cast<char*>(pages) + kPage;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  char* memory = first + usable - round_up(bytes, 16);
  std::memset(memory, 0xff, std::min(bytes, kMostPoisoned));
  return {memory, [=](char*) { munmap(pages, usable + 2 * kPage); }};
}

/// A test may name another for the first device.
std::string architecture_or(const char* usual) {
  const char* setting = std::getenv("PLAIT_MOCK_ARCHITECTURE");
  return setting != nullptr ? setting : usual;
}

}  // namespace

void require(bool holds, Code code, const std::string& rule) {
  if (!holds) throw Refusal{code, rule};
}

Machine::Machine(bool is_nvidia, std::vector<Model> models)
    : counters{{"capacity", int64_t{16} << 30}},
      is_nvidia_(is_nvidia),
      models_(std::move(models)),
      next_address_(kFirstAddress) {
  while (default_streams_.size() < models_.size())
    default_streams_.push_back(std::make_shared<Stream>());
}

int Machine::serve(const char* function, const std::function<void()>& work) {
  const std::lock_guard lock(mutex);
  ++counters[function];
  if (const auto found = injections.find(function);
      found != injections.end() && found->second.calls_to_spare-- == 0) {
    return injections.extract(found).mapped().code;
  }
  try {
    work();
    return kSuccess;
  } catch (const Refusal& refusal) {
    if (!refusal.broken_rule.empty())
      broken_rules += function + (": " + refusal.broken_rule) + '\n';
    return refusal.code;
  }
}

int Machine::device_count() const {
  require(is_started_, kNotInitialized, "the driver has not been initialised");
  return static_cast<int>(models_.size());
}

const Model& Machine::model(int device) const {
  require(device >= 0 && device < device_count(), kInvalidDevice, "there is no such device");
  return models_[device];
}

std::vector<int>& Machine::contexts() {
  thread_local std::vector<int> stacks[] = {{0}, {}};
  return stacks[is_nvidia_ ? 1 : 0];
}

int Machine::current() {
  require(!contexts().empty(), kInvalidContext, "no context is current");
  return contexts().back();
}

void* Machine::allocate(size_t bytes) {
  require(bytes > 0, kInvalidValue, "an allocation has at least one byte");
  if (bytes > static_cast<size_t>(std::max<int64_t>(counters["capacity"] - counters["bytes"], 0)))
    throw Refusal{kOutOfMemory};
  const uintptr_t address = next_address_;
  allocations_[address] = {current(), bytes, fenced(bytes)};
  next_address_ += round_up(bytes, 256) + 256;
  for (const char* name : {"bytes", "bytes allocated"})
    counters[name] += static_cast<int64_t>(bytes);
  return reinterpret_cast<void*>(address);
}

void Machine::free(void* address) {
  const auto found = allocations_.find(reinterpret_cast<uintptr_t>(address));
  require(found != allocations_.end() && found->second.device == current(), kInvalidValue,
          "that is not an allocation of the current device");
  counters["bytes"] -= static_cast<int64_t>(found->second.bytes);
  allocations_.erase(found);
}

char* Machine::resolve(const void* address, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const auto after = allocations_.upper_bound(start);
  const bool is_inside = after != allocations_.begin() &&
                         start - std::prev(after)->first + bytes <= std::prev(after)->second.bytes;
  require(is_inside, kIllegalAddress, "an address is in no allocation, or in one that was freed");
  const auto& [first, allocation] = *std::prev(after);
  require(allocation.device == current(), kIllegalAddress, "an address is another device's");
  return allocation.memory.get() + (start - first);
}

std::shared_ptr<Stream> Machine::stream(void* handle) {
  const auto number = reinterpret_cast<uintptr_t>(handle);
  return number == 0 || (is_nvidia_ && number == 1) ? default_streams_[current()]
                                                    : get<Stream>(handle);
}

std::vector<Mark> Machine::ends_of_streams(bool only_blocking) {
  std::vector<Mark> ends{default_streams_[current()]->end()};
  for (const auto& [handle, object] : objects_) {
    auto* stream = dynamic_cast<Stream*>(object.get());
    if (stream != nullptr && stream->device == current() && (stream->is_blocking || !only_blocking))
      ends.push_back(stream->end());
  }
  return ends;
}

/// The default stream and the blocking ones each wait for what the other side was given before.
void Machine::enqueue(void* handle, std::function<void()> action, std::vector<Mark> after) {
  const std::shared_ptr<Stream> queue = stream(handle);
  if (queue == default_streams_[current()]) {
    for (Mark& end : ends_of_streams(true)) after.push_back(std::move(end));
  } else if (queue->is_blocking) {
    after.push_back(default_streams_[current()]->end());
  }
  queue->pending.push_back({std::move(after), std::move(action)});
}

/// After a fault, the stream's other operations are dropped.
void Machine::wait(const Mark& mark) {
  Stream& stream = *mark.stream;
  try {
    while (stream.done < mark.count) {
      const Stream::Operation next = std::move(stream.pending.front());
      for (const Mark& earlier : next.after) wait(earlier);
      next.action();
      stream.pending.pop_front();
      ++stream.done;
    }
  } catch (const Refusal&) {
    stream.done += std::ssize(stream.pending);
    stream.pending.clear();
    throw;
  }
}

void Machine::wait_for_device() {
  for (const Mark& end : ends_of_streams(false)) wait(end);
}

/// Machine code is for one architecture, and PTX for that and all later ones.
void* Machine::load(const void* image) {
  const auto* header = static_cast<const ImageHeader*>(image);
  if (std::strncmp(header->magic, ImageHeader().magic, sizeof(header->magic)) != 0) {
    const bool is_real =
        std::strncmp(header->magic, "\177ELF", 4) == 0 ||
        std::strncmp(header->magic, is_nvidia_ ? "//\n" : "__CLANG", is_nvidia_ ? 3 : 7) == 0;
    require(is_real, kNoBinaryForGpu, "that is not an image");
    ++counters["real images"];
    return add(std::make_shared<Module>());
  }
  const std::string built = header->architecture;
  const std::string& own = model(current()).architecture;
  const bool suits = built.starts_with("compute_") && is_nvidia_
                         ? std::stoi(built.substr(8)) <= std::stoi(own.substr(3))
                         : built == own || built == own + "a";
  require(suits, kNoBinaryForGpu, "code for " + built + " is loaded on " + own);
  auto module = std::make_shared<Module>();
  module->code = std::make_unique<emulation::Module>(header + 1);
  return add(std::move(module));
}

void* Machine::function(void* handle, const char* name) {
  const std::shared_ptr<Module> module = get<Module>(handle);
  auto function = std::make_shared<Function>();
  if (module->code) function->kernel = module->code->find(name);
  require(!module->code || function->kernel != nullptr, kNotFound,
          std::string("there is no kernel ") + name);
  function->most_dynamic_bytes = is_nvidia_ ? 48 << 10 : model(current()).shared_bytes;
  return module->functions.emplace_back(add(std::move(function)));
}

void Machine::unload(void* module) {
  for (void* function : get<Module>(module)->functions) remove<Function>(function);
  remove<Module>(module);
}

Launch Machine::prepare(void* handle, const unsigned (&grid)[3], const unsigned (&block)[3],
                        unsigned shared_bytes, void** params, void** extra) {
  const std::shared_ptr<Function> function = get<Function>(handle);
  require(function->kernel != nullptr, kNoBinaryForGpu, "the mock cannot run real code");
  require(grid[1] == 1 && grid[2] == 1 && block[1] == 1 && block[2] == 1, kInvalidValue,
          "the emulation has one dimension");
  require(block[0] >= 1 && block[0] <= 1024, kInvalidValue, "a block has 1 to 1024 threads");
  require(grid[0] >= 1 && grid[0] <= INT32_MAX, kInvalidValue, "a grid has 1 to 2^31 - 1 blocks");
  require(is_nvidia_ || uint64_t{grid[0]} * block[0] <= UINT32_MAX, kInvalidValue,
          "a launch has fewer than 2^32 threads");
  require(shared_bytes <= function->most_dynamic_bytes, kInvalidValue,
          "the kernel has not opted in to that much shared memory");
  require(params != nullptr && extra == nullptr, kInvalidValue, "parameters are given one way");
  Launch launch{handle, grid[0], block[0], shared_bytes};
  launch.args.resize(function->kernel->parameters);
  for (size_t n = 0; n < launch.args.size(); ++n) std::memcpy(&launch.args[n], params[n], 8);
  return launch;
}

void Machine::run(const Launch& launch) {
  std::vector<int64_t> args = launch.args;
  std::vector<void*> params;
  for (int64_t& arg : args) {
    if (static_cast<uintptr_t>(arg) >= kFirstAddress &&
        static_cast<uintptr_t>(arg) < next_address_) {
      require(arg % 16 == 0, kIllegalAddress, "a kernel's pointer is not aligned to 16 bytes");
      arg = reinterpret_cast<int64_t>(resolve(reinterpret_cast<void*>(arg), 0));
    }
    params.push_back(&arg);
  }
  ++counters["kernels run"];
  const std::string trouble =
      emulation::launch(*find<Function>(launch.function)->kernel, launch.groups, launch.threads,
                        launch.shared_bytes, params.data());
  require(trouble.empty(), kIllegalAddress, trouble);
}

// Neither is ever destroyed, as a program may outlive static destructors.

Machine& nvidia() {
  static Machine& machine =
      *new Machine(true, {{"Emulated Hopper", architecture_or("sm_90"), 32, 132, 227 << 10},
                          {"Emulated Turing", "sm_75", 32, 40, 64 << 10},
                          {"Emulated future GPU", "sm_130", 32, 4, 99 << 10}});
  return machine;
}

Machine& amd() {
  static Machine& machine = *new Machine(
      false, {{"Emulated CDNA 2", architecture_or("gfx90a:sramecc+:xnack-"), 64, 110, 64 << 10},
              {"Emulated RDNA 3", "gfx1100", 32, 48, 64 << 10}});
  return machine;
}

}  // namespace plait::mocks
