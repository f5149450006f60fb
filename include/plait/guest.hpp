// For running plait inside another runtime, which has the weights, the outputs and the threads.
#pragma once

#include <span>

#include "plait/plait.hpp"

namespace plait {

/// A serialised ONNX model whose external data is these vectors of bytes, by their locations. It
/// shares them, so they must not change while it, or a program of it, exists.
PLAIT_API Model model_with_data(std::string bytes, const NamedArrays& data);

/// Copies of vectors of bytes that take no memory until they are read, and none again once a
/// compile has read them. They lie in a file that has no name, in the temporary folder.
PLAIT_API NamedArrays set_aside(const NamedArrays& data);

/// Whether the graph's structure depends on the inputs, so that compiling would wait for a call.
/// It reads the nodes up to there, and throws what `compile` would of them, in a fraction of the
/// time.
PLAIT_API bool needs_call(const Model& model);

/// Gives the host's memory for the output at that position. What it throws abandons the run.
using Allocate = std::function<void*(int output, DType dtype, std::span<const int64_t> shape)>;

/// Calls `work(job, n)` for each n below `count`, on any of the host's threads, and waits for them
/// all. It must not throw.
using Spread = std::function<void(size_t count, void (*work)(void* job, size_t n), void* job)>;

/// Runs a compiled model that takes and gives only tensors, with the inputs in the model's order.
/// Each output goes where `allocate` says, once its shape is known. As with the `out` of
/// Program::run, that may be an input's own memory. With `spread`, it wakes no thread of plait's.
PLAIT_API void run_into(const Program& program, const std::vector<Array>& inputs,
                        const Allocate& allocate, const Spread& spread = {});

}  // namespace plait
