#include "gpu/trial.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/support.hpp"
#include "gpu/emulation/emulation.hpp"
#include "ir/fold.hpp"
#include "ir/traverse.hpp"
#include "lower/legalize.hpp"
#include "lower/lower.hpp"
#include "runtime/device.hpp"

namespace plait::harness {

using namespace ir;

namespace {

void require(bool has_succeeded) {
  if (!has_succeeded) throw std::runtime_error(runtime::last_fault());
}

runtime::Device& opencl_device() {
  runtime::Device* device = runtime::open_device(runtime::Api::OpenCl, 0);
  require(device != nullptr);
  return *device;
}

std::string joined(const codegen::Sources& sources) {
  return sources.prelude +
         join(sources.kernels, "", [](const auto& kernel) { return kernel.text; });
}

std::vector<Launch> launches_of(const Module& module) {
  return mapped(module.functions.front().body, [](const Stmt& s) { return std::get<Launch>(s); });
}

/// Compiles a file when it is made.
class Runner {
 public:
  virtual ~Runner() = default;
  /// The address at which kernels see an array, until `finish` has brought their writes back.
  virtual int64_t place(const Array& array) = 0;
  virtual void launch(const codegen::KernelSource& kernel, int64_t groups,
                      std::vector<int64_t> args) = 0;
  virtual void finish() {}
};

class Emulated : public Runner {
 public:
  Emulated(const std::string& text, const std::vector<std::string>& options)
      : module_(image_of(emulation::compile(text, options)).data()) {}

  int64_t place(const Array& array) override { return reinterpret_cast<int64_t>(array.data()); }

  void launch(const codegen::KernelSource& kernel, int64_t groups,
              std::vector<int64_t> args) override {
    std::vector<void*> addresses;
    for (int64_t& arg : args) addresses.push_back(&arg);
    const std::string fault = emulation::launch(*module_.find(kernel.name), groups, kernel.threads,
                                                kernel.dynamic_shared_bytes, addresses.data());
    if (!fault.empty()) throw std::runtime_error(fault);
  }

 private:
  static std::string image_of(const emulation::Compiled& compiled) {
    if (compiled.image.empty()) throw std::runtime_error(compiled.log);
    return compiled.image;
  }

  emulation::Module module_;
};

class OnOpenCl : public Runner {
 public:
  OnOpenCl(const std::string& text, const std::vector<std::string>& options)
      : module_(device_.build(text.c_str(),
                              mapped(options, [](const std::string& s) { return s.c_str(); }))) {
    require(module_ != nullptr);
  }
  ~OnOpenCl() override {
    for (const auto& [array, memory] : placed_) device_.release(memory);
    device_.unload(module_);
  }

  int64_t place(const Array& array) override {
    void* memory = device_.allocate(round_up(array.bytes(), target::kWidestAccess));
    require(memory != nullptr && device_.write(queue_, memory, array.data(), array.bytes()));
    placed_.emplace_back(array, memory);
    return reinterpret_cast<int64_t>(memory);
  }

  void launch(const codegen::KernelSource& source, int64_t groups,
              std::vector<int64_t> args) override {
    const runtime::Kernel kernel{source, source.name.c_str(), source.text.c_str()};
    runtime::Function* function = device_.find(module_, kernel);
    require(function != nullptr &&
            device_.launch(queue_, {&kernel, function, groups, args.data()}));
  }

  void finish() override {
    for (const auto& [array, memory] : placed_)
      require(device_.read(queue_, array.data(), memory, array.bytes()));
    require(device_.finish(queue_));
  }

 private:
  runtime::Device& device_ = opencl_device();
  runtime::Queue* queue_ = device_.common_queue();
  runtime::Module* module_;
  std::vector<std::pair<Array, void*>> placed_;
};

}  // namespace

target::Gpu gpu_named(const std::string& name) {
  if (name != "opencl") return target::find_gpu(name);
  const runtime::Traits& traits = opencl_device().traits();
  return {name, traits.name, target::Dialect::OpenCl, "", traits.subgroup, traits.shared_bytes};
}

Expr Trial::pointer(const Array& array) {
  const Expr var = context_->local("array", pointer_to(array.dtype()));
  arrays_[var] = array;
  return var;
}

Expr Trial::scalar(Expr value, const std::string& name) {
  const bool is_size = value.type().is_index() && value.bits() >= 0;
  const Expr var = is_size ? context_->symbol(name, 1) : context_->local(name, value.type());
  scalars_[var] = value;
  return var;
}

Expr Trial::allocate(Block& block, DType dtype, int count, Allocate::Memory memory) const {
  const Expr var =
      context_->local(memory == Allocate::Memory::Shared ? "tile" : "own", pointer_to(dtype));
  block.emplace_back(Allocate{var, count, memory});
  return var;
}

void Trial::add_kernel(Expr groups, int threads, const Body& body) {
  const Expr group = context_->local("group", kIndex, 0, groups);
  const Expr thread = context_->local("thread", kIndex, 0, threads);
  const For members{thread, 0, threads, body(group, thread), For::Kind::Member};
  host_.emplace_back(Device{{For{group, 0, groups, {members}, For::Kind::Thread}},
                            static_cast<int>(host_.size())});
}

Module Trial::module() const {
  Module module{context_, {{.name = "trial", .body = host_}}};
  lower::split_host_and_device(module);
  lower::legalize(module, gpu_);
  return module;
}

int64_t Trial::value_of(Expr e) const {
  return static_cast<int64_t>(stored_bits(substitute(e, scalars_)));
}

std::string Trial::text() const { return joined(codegen::emit_sources(module(), gpu_)); }

std::vector<int64_t> Trial::reaches() const {
  return mapped(launches_of(module()),
                [&](const Launch& launch) { return value_of(launch.reach); });
}

std::array<int64_t, 4> Trial::run() const {
  const Module legal = module();
  const codegen::Sources sources = codegen::emit_sources(legal, gpu_);
  std::vector<std::string> options = codegen::compiler_options(gpu_);
  if (std::ranges::max(reaches()) > INT32_MAX) options.emplace_back("-DPLAIT_WIDE");
  std::unique_ptr<Runner> runner;
  if (gpu_.dialect == target::Dialect::OpenCl) {
    runner = std::make_unique<OnOpenCl>(joined(sources), options);
  } else {
    options.push_back("-arch=" + gpu_.architecture);
    runner = std::make_unique<Emulated>(joined(sources), options);
  }

  std::array<int64_t, 4> status{};
  const int64_t status_address = runner->place(Array(DType::I64, {4}, status.data(), nullptr));
  std::unordered_map<Expr, int64_t> addresses;
  for (const auto& [var, array] : arrays_) addresses[var] = runner->place(array);
  for (const Launch& launch : launches_of(legal)) {
    std::vector<int64_t> args = mapped(launch.args, [&](Expr arg) {
      return arg.type().is_pointer() ? addresses.at(arg) : value_of(arg);
    });
    args.push_back(status_address);
    runner->launch(
        *std::ranges::find(sources.kernels, launch.function, &codegen::KernelSource::name),
        value_of(launch.extents.front()), args);
  }
  runner->finish();
  return status;
}

std::string Trial::vendor_errors() const {
  const std::string path = fmt::format("{}kernels{}", testing::TempDir(), getpid());
  std::ofstream(path) << text();
  const std::string command =
      fmt::format("'{}' '{}' {} '{}' 2>&1", PLAIT_PYTHON, PLAIT_VENDOR_COMPILERS, gpu_.name, path);
  std::FILE* pipe = popen(command.c_str(), "r");
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  const bool has_succeeded = pclose(pipe) == 0;
  std::remove(path.c_str());
  return has_succeeded ? "" : "it failed: " + output;
}

}  // namespace plait::harness
