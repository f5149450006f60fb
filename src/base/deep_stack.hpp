// The compiler recurses as deep as a formula goes, and a caller's thread may have little stack. So
// each way into it moves to a large stack of its own. The thread stays the same, and with it all
// that is a thread's: its locks, its signals, its GPU context and its place in a fork.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>

namespace plait {

/// What `work` throws is thrown here. If the thread is on a deep stack already, it stays there.
void run_on_deep_stack(const std::function<void()>& work);

/// Likewise, back on the stack that the thread came from. It is for calls into the user's code,
/// since an interpreter may check where its stack is.
void run_on_own_stack(const std::function<void()>& work);

template <class Work>
auto on_deep_stack(const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  run_on_deep_stack([&] { result.emplace(work()); });
  return std::move(*result);
}

/// Calls `work` with a copy of the options whose `progress` is called on the thread's own stack.
template <class Options, class Work>
auto on_deep_stack(const Options& given, const Work& work) {
  Options options = given;
  if (given.progress) {
    options.progress = [&](const auto& step) { run_on_own_stack([&] { given.progress(step); }); };
  }
  return on_deep_stack([&] { return work(options); });
}

}  // namespace plait
