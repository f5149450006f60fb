// What the files of plait._native share: conversions between Python's values and plait's.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>

#include "plait/interrupt.hpp"
#include "plait/plait.hpp"

namespace plait::python {

inline std::string_view view_of(const nanobind::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}
nanobind::str to_str(std::string_view text);
std::string encode(nanobind::handle text);
/// The array keeps the object alive.
Array borrow_array(nanobind::handle object);
NamedValues borrow_values(const nanobind::dict& objects);
nanobind::object to_numpy(const Array& array);
/// Without a `progress` function, None if the call needs a compile. The caller has its own objects
/// for the outputs that are in `out`, so those are None.
nanobind::object serve_run(const Program& program, const NamedValues& inputs,
                           const NamedArrays& out, nanobind::handle progress);
/// The function must outlive the result.
ProgressCallback to_callback(nanobind::handle function);
/// From what plait._options.compiling gives, which must outlive the result.
Options to_options(nanobind::handle from);

/// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which
/// in a destructor would abort the process. Such a thread sleeps until the process ends instead.
struct RetakeGil {
  void operator()(PyThreadState* thread) const {
    try {
      PyEval_RestoreThread(thread);
    } catch (...) {
      while (true) pause();
    }
  }
};

/// Any thread may request it, to end the work of those that heed it.
struct Stop {
  static inline thread_local const Stop* heeded = nullptr;
  std::atomic<bool> is_requested = false;

  static void heed() {
    if (heeded != nullptr && heeded->is_requested) throw Error("the run was asked to terminate");
  }
};

/// Also runs Python's handlers for the signals that have come, which only the main thread does.
inline void heed_stops() {
  Stop::heed();
  if (gettid() != getpid()) return;
  const nanobind::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

template <class F>
auto without_gil(F&& work) {
  const Interruptible interruptible(heed_stops);
  std::unique_ptr<PyThreadState, RetakeGil> released(PyEval_SaveThread());
  return work();
}

/// Adds the kernel language, the builder and lowered functions.
void bind_graphs(nanobind::module_& module);
/// Adds the ways to take a program elsewhere.
void bind_deploy(nanobind::module_& module);
/// Adds what the options of plait.ort need.
void bind_sessions(nanobind::module_& module);
/// Adds a classifier's labels.
void bind_labels(nanobind::module_& module);
/// Adds calls on PyTorch's own tensors.
void bind_lending(nanobind::module_& module);
/// Adds the means to know whether memory has changed.
void bind_watch(nanobind::module_& module);

}  // namespace plait::python
