// The kernel language: see docs/language.md.
//
//   text ──parse──►          ──elaborate──►
//                   Document                  ir::Graph
//   text ◄─format──          ◄─transcribe──
//
// Whatever is wrong with a document is a ModelError that shows the place.
#pragma once

#include <map>

#include "frontend/text/syntax.hpp"
#include "ir/graph.hpp"

namespace plait::text {

/// If the text holds several kernels, `kernel` names the one that is wanted.
Document parse(std::string_view text, std::string path = "", std::string_view kernel = "");
std::string format(const Document& document);
/// An expression, or a statement without its bodies.
std::string summary_of(const Node& node);

Document from_json(std::string_view json, std::string path = "");
std::string to_json(const Document& document);

/// `dims` pins named sizes, and `hints` come before the kernel's own. A name that no parameter has
/// is an InputError.
ir::Graph elaborate(const Document& document, const std::map<std::string, int64_t>& dims = {},
                    const std::map<std::string, int64_t>& hints = {});
/// For a graph as a front end made it. The document shares its constants' elements.
Document transcribe(const ir::Graph& graph, std::string name = "main");

}  // namespace plait::text
