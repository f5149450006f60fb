// A program is a model and the variants that have been compiled of it. The general variant, made
// without seeing a call, is tried first and takes no lock; the others are made for calls that it
// does not serve.
#pragma once

#include <mutex>

#include "base/fork.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/program/runner.hpp"
#include "driver/program/variant.hpp"
#include "driver/store/cache.hpp"
#include "driver/store/kept_model.hpp"

namespace plait {

/// Compiled in this process, or loaded from a library.
struct Program::Impl {
  /// The first thing in a program's bytes.
  enum class Kind : uint8_t { Compiled = 1, Library = 2 };

  explicit Impl(driver::Parameters parameters) : parameters_(std::move(parameters)) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  virtual ~Impl() = default;

  const frontend::Signature& signature() const { return parameters_.signature(); }
  const driver::Parameters& parameters() const { return parameters_; }

  virtual const std::string& target() const = 0;
  virtual int threads() const = 0;
  virtual int compilations() const { return 0; }
  virtual int cache_hits() const { return 0; }
  virtual std::vector<KernelInfo> kernels() const = 0;
  /// With `profile`, it also describes each kernel's part in the run.
  virtual std::vector<Value> run(const driver::Call& call, const driver::Destinations& out = {},
                                 const ProgressCallback& progress = {},
                                 std::vector<KernelProfile>* profile = nullptr) const = 0;
  virtual void write(driver::Writer& writer) const = 0;

 private:
  driver::Parameters parameters_;
};

namespace driver {

/// Nothing if the graph's structure depends on the call.
std::optional<frontend::Imported> import_general(const frontend::Source& source,
                                                 const Options& options);
/// The graph for a valid call. What its values make impossible is an InputError.
frontend::Imported import_for_call(const frontend::Source& source, const Options& options,
                                   const Parameters& parameters, const Call& call);

class CompiledProgram final : public Program::Impl {
 public:
  static std::shared_ptr<CompiledProgram> compile(KeptModel model, const Options& options);
  /// What `write` wrote after the kind.
  static std::shared_ptr<const Program::Impl> read(Reader& reader,
                                                   const ProgressCallback& progress);

  /// For those two.
  CompiledProgram(KeptModel model, Options options, target::Target target, Opening opening);

  const std::string& target() const override { return target_.name(); }
  int threads() const override { return target_.cpu.threads; }
  int compilations() const override { return compilations_; }
  int cache_hits() const override { return cache_hits_; }
  std::vector<KernelInfo> kernels() const override;
  std::vector<Value> run(const Call& call, const Destinations& out,
                         const ProgressCallback& progress,
                         std::vector<KernelProfile>* profile) const override {
    return run_with({.profile = profile}, call, out, progress);
  }
  std::vector<Value> run_with(const RunHooks& hooks, const Call& call, const Destinations& out = {},
                              const ProgressCallback& progress = {}) const;
  void write(Writer& writer) const override;
  void set_salt(uint64_t salt) const { runner_.set_salt(salt); }

  const KeptModel& model() const { return model_; }

  /// All that it has, in the order in which to try them, and any more that these calls need.
  /// If that is none, an InputError says what the graph's structure depends on.
  std::vector<Compiled> variants_for(const std::vector<Call>& calls,
                                     const ProgressCallback& progress) const;

 private:
  using Shared = std::shared_ptr<const Variant>;
  /// They share their weights, but a call may have to try each.
  static constexpr size_t kMostVariants = 8;

  static std::shared_ptr<CompiledProgram> restore(KeptModel model, const Options& options,
                                                  Opening opening, std::vector<Compiled> variants);

  /// In the order in which to try them.
  std::vector<Compiled> compiled_variants() const;
  std::vector<Shared> special_variants() const;
  /// Those of them that are not among these.
  std::vector<Shared> other_variants(const std::vector<Shared>& tried) const;
  void note_use(const Shared& variant) const;
  /// One from the cache that is not among those `tried`; or else it is compiled, and `is_new`.
  Shared add(const Call& call, const std::vector<Shared>& tried, const ProgressCallback& progress,
             bool& is_new) const;
  Compiled compile_for(const Call& call, const ProgressCallback& progress) const;

  KeptModel model_;
  Options options_;
  target::Target target_;
  Runner runner_{parameters(), threads()};
  Shared general_;

  mutable std::atomic<int> compilations_ = 0;
  mutable std::atomic<int> cache_hits_ = 0;
  mutable std::atomic<bool> general_is_latest_ = true;
  /// Held while compiling, so that threads with like calls compile once.
  mutable Turn compiling_;
  /// A restored program opens it when it first needs a variant. Under `compiling_`.
  mutable std::optional<Cache> cache_;
  mutable std::mutex listing_;
  mutable std::vector<Shared> variants_;  ///< Most recently used first. Under `listing_`.
};

}  // namespace driver
}  // namespace plait
