// Every form as text. Names from a model are quoted unless they are plain identifiers.
#pragma once

#include <string>

#include "ir/function.hpp"
#include "ir/graph.hpp"

namespace plait::ir {

std::string to_string(Type type);
std::string to_string(Expr e);
/// "[batch, 768]"
std::string to_string(const Exprs& shape);
/// How listings refer to a tensor.
std::string name_of(Tensor tensor);
/// A tensor's definition, on one line.
std::string to_string(Tensor tensor);
std::string to_string(const Graph& graph);
/// Variables are named in order of definition, so equal functions print alike.
std::string to_string(const Function& function);
std::string to_string(const Module& module);

}  // namespace plait::ir
