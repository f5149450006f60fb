// What Trainium's functions can call. A tile, a view of one, a list of tiles and a tensor in
// HBM are all pointers. An instruction is an Evaluate of a Call whose arguments have names.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/function.hpp"

namespace plait::ir::tile {

/// A call that has the type of its first argument.
inline Expr view(const char* name, Expr base, Exprs args) {
  args.insert(args.begin(), base);
  return call(*base.context(), base.type(), name, std::move(args));
}

// Memory.

/// A new tile, uninitialised. `space` is "sbuf" or "psum".
inline Expr allocate(Context& context, const char* space, DType dtype, Expr rows, Expr columns) {
  return call(context, pointer_to(dtype), space, {rows, columns});
}
/// Says that the kernel makes this parameter in HBM, and returns it.
inline Evaluate result(Expr pointer, const Exprs& shape) {
  return {view("result", pointer, shape)};
}
/// The extent of a parameter's axis.
inline Expr size(Expr pointer, int axis) {
  return call(*pointer.context(), kIndex, "size", {pointer, axis});
}

// Views.

inline Expr matrix(Expr base, Expr rows, Expr columns) {
  return view("matrix", base, {rows, columns});
}
inline Expr slice(Expr base, Expr row, Expr rows, Expr column, Expr columns) {
  return view("slice", base, {row, row + rows, column, column + columns});
}

/// `count` elements, `stride` apart.
struct Run {
  Expr stride;
  Expr count;
};
/// Nested runs, outermost first.
inline Expr runs(Context& context, const std::vector<Run>& all) {
  Exprs pairs;
  for (const Run& run : all)
    pairs.push_back(call(context, kIndex, "list", {run.stride, run.count}));
  return call(context, kIndex, "list", std::move(pairs));
}
/// The first run is along partitions.
inline Expr pattern(Expr base, const std::vector<Run>& all, Expr offset) {
  return view("pattern", base, {runs(*base.context(), all), offset});
}
/// Likewise, but each partition starts at the row of `matrix` that its element of `rows` gives.
inline Expr gathered(Expr matrix, const std::vector<Run>& all, Expr offset, Expr rows) {
  return view("gathered", matrix, {runs(*matrix.context(), all), offset, rows});
}

// Lists of tiles.

inline Expr empty_list(Context& context, DType dtype) {
  return call(context, pointer_to(dtype), "list", {});
}
inline Evaluate push(Expr list, Expr tile) { return {view("push", list, {tile})}; }
inline Expr item(Expr list, Expr position) { return view("item", list, {position}); }

// Instructions.

/// One of the machine's operators or functions: "add", "exp".
inline Expr op(Context& context, const std::string& name) {
  return call(context, kIndex, "op." + name, {});
}
/// A member of one of the instruction set's enumerations: "engine.vector".
inline Expr setting(Context& context, const std::string& name) {
  return call(context, kIndex, "setting." + name, {});
}
/// The shuffle that gives every partition of a quadrant the first one's elements.
inline Expr first_everywhere(Context& context, int64_t quadrant) {
  return call(context, kIndex, "zeros", {quadrant});
}

using Arguments = std::vector<std::pair<const char*, Expr>>;
inline Evaluate instruction(Context& context, const char* name, const Arguments& arguments) {
  Exprs named;
  for (const auto& [keyword, value] : arguments)
    named.push_back(call(context, kIndex, std::string(keyword) + "=", {value}));
  return {call(context, DType::I32, name, std::move(named))};
}

// Functions that the host runs on whole arrays.

/// The first statement of such a function.
inline Evaluate on_host(Context& context) { return {call(context, DType::I32, "on_host", {})}; }
/// All the indices below `extent` at once, along an axis that has `later` axes after it.
inline Expr every(Context& context, Expr extent, int later) {
  return call(context, kIndex, "every", {extent, later});
}
inline bool is_on_host(const Block& body) {
  const auto* first = body.empty() ? nullptr : std::get_if<Evaluate>(&body.front());
  return first != nullptr && first->call.name() == "on_host";
}

}  // namespace plait::ir::tile
