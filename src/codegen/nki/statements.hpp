// Statements in Python's spelling.
#pragma once

#include <vector>

#include "codegen/nki/expressions.hpp"
#include "ir/function.hpp"

namespace plait::codegen::nki {

/// What the functions of a module have used.
struct Needs {
  std::set<std::string> helpers;
  std::set<int> checks;
};

inline bool is_call(ir::Expr e, std::string_view name) {
  return e.op() == ir::Op::Call && e.name() == name;
}

/// The parameter that a kernel or a host function makes and returns.
ir::Expr result_of(const ir::Function& function);

/// The statements that all functions have.
class BlockPrinter {
 public:
  BlockPrinter(Speller::Place place, Needs& needs) : spell_(place, needs.helpers), needs_(needs) {}
  BlockPrinter(const BlockPrinter&) = delete;
  BlockPrinter& operator=(const BlockPrinter&) = delete;
  virtual ~BlockPrinter() = default;

 protected:
  void line(const std::string& text) { text_ += std::string(4 * depth_, ' ') + text + "\n"; }
  /// `head(arguments)tail`, over as many lines as that takes.
  void wrapped(const std::string& head, const std::vector<std::string>& arguments,
               const std::string& tail = "");
  void indented(const ir::Block& block, const std::string& last = "");
  virtual void statements(const ir::Block& block);
  virtual void statement(const ir::Stmt& stmt);

  Speller spell_;
  Needs& needs_;
  std::string text_;
  size_t depth_ = 0;

 private:
  void loop(const ir::For& s);
  void choice(const ir::If& s, const char* keyword);
};

}  // namespace plait::codegen::nki
