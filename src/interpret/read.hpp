// Reads of tensors, every one checked against the tensor's bounds.
#pragma once

#include <vector>

#include "interpret/rows.hpp"
#include "interpret/term.hpp"
#include "ir/graph.hpp"

namespace plait::interpret {

/// The step that fills `result` with the elements that its subscripts currently name.
class Reader {
 public:
  Reader(ir::Tensor tensor, Array array, Term result, Term guard, Term fill,
         std::vector<Term> subscripts);
  void operator()() const;

 private:
  /// The row-major position that one lane reads.
  int64_t position(int64_t lane) const;
  /// Does `count` lanes, in which the guard is constant and the subscripts are linear.
  void read(int64_t first, int64_t count) const;

  ir::Tensor tensor_;
  Array array_;
  Term result_;
  Term guard_;
  Term fill_;
  std::vector<Term> subscripts_;
  LoadFunction load_;
  int64_t element_bytes_;
  bool is_linear_;
};

}  // namespace plait::interpret
