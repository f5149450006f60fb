// A program is a model and the variants that have been compiled of it. The general variant, made
// without seeing a call, is tried first and takes no lock; the others are made for calls that it
// does not serve.
#pragma once

#include <mutex>

#include "driver/pipeline.hpp"
#include "driver/variant.hpp"

namespace plait {
namespace driver {

/// Nothing if the graph's structure depends on the call.
std::optional<frontend::Imported> import_general(const frontend::Source& source,
                                                 const Options& options);
/// The graph for a valid call. What its values make impossible is an InputError.
frontend::Imported import_for_call(const frontend::Source& source, const Options& options,
                                   const Parameters& parameters, const Call& call);

/// Tells whether a mapped file has been written over since, which would change the mapping too.
class FileStamp {
 public:
  explicit FileStamp(std::string path) : path_(std::move(path)), first_(read()) {}
  void require_unchanged() const;

 private:
  struct State {
    std::pair<uint64_t, uint64_t> identity;
    std::array<int64_t, 3> size_and_time;
  };
  std::optional<State> read() const;

  std::string path_;
  std::optional<State> first_;
};

}  // namespace driver

struct Program::Impl {
 public:
  using Variant = std::shared_ptr<const driver::Variant>;
  /// Runs a variant on the inputs of its graph.
  using Runner =
      std::function<std::vector<Array>(const driver::Executable&, const std::vector<Array>&)>;

  Impl(frontend::Source source, Options options, target::Target target,
       const std::optional<frontend::Imported>& general);

  const frontend::Signature& signature() const { return signature_; }
  const driver::Parameters& parameters() const { return parameters_; }
  int threads() const { return target_.cpu.threads; }
  int compilations() const { return compilations_; }
  /// The variant that ran last, or else the general one, or else none.
  Variant latest() const;

  std::vector<Value> run(const driver::Call& call, const ProgressCallback& progress = {},
                         const Runner& runner = {}) const;

 private:
  /// Each has its own weights, so they are few.
  static constexpr size_t kMostVariants = 8;

  Variant compile(const frontend::Imported& imported, const driver::Call* call,
                  const ProgressCallback& progress) const;
  void describe_outputs(const frontend::Imported& imported);
  /// One that serves the call and is not among those `tried`.
  Variant find(const driver::Call& call, const std::vector<Variant>& tried) const;
  Variant add(const driver::Call& call, const ProgressCallback& progress) const;
  /// Nothing if a guard fails.
  std::optional<std::vector<Value>> attempt(const Variant& variant, const driver::Call& call,
                                            const Runner& runner) const;

  frontend::Source source_;
  Options options_;
  target::Target target_;
  frontend::Signature signature_;
  driver::Parameters parameters_;
  driver::FileStamp stamp_;
  Variant general_;

  mutable std::atomic<int> compilations_ = 0;
  mutable std::atomic<int64_t> runs_ = 0;
  mutable std::atomic<bool> general_is_latest_ = true;
  /// Held while compiling, so that threads with like calls compile once.
  mutable std::mutex compiling_;
  mutable std::mutex listing_;
  mutable std::vector<Variant> variants_;  ///< Most recently used first. Under `listing_`.
};

}  // namespace plait
