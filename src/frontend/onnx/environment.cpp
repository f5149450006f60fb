#include "frontend/onnx/environment.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::onnx {

Datum Datum::absent() {
  Datum datum;
  datum.form = Form::Absent;
  return datum;
}

Tensor Datum::as_tensor(std::string_view role) const {
  if (form != Form::Tensor)
    fail<ModelError>("{} must be a tensor, but is {}", role, describe(form));
  return tensor;
}

const ops::Sequence& Datum::as_sequence(std::string_view role) const {
  if (form != Form::Sequence) {
    fail<ModelError>("{} must be a sequence, but is {}", role, describe(form));
  }
  return sequence;
}

std::string_view describe(Datum::Form form) {
  if (form == Datum::Form::Absent) return "an empty optional";
  return form == Datum::Form::Tensor ? "a tensor" : "a sequence";
}

Environment::Environment(ir::Context& context, const Source& source, uint64_t seed,
                         Assumptions& assumptions)
    : context(context),
      reader(source),
      sizes(context),
      assumptions(assumptions),
      seed(seed),
      random_state_(ir::input(context, "", DType::I64, {2})) {}

int Environment::opset_of(std::string_view domain) const {
  const auto found = opsets.find(domain);
  if (found == opsets.end()) {
    fail<ModelError>("the model declares no opset version for the domain {}", quote(domain));
  }
  return static_cast<int>(std::clamp<int64_t>(found->second, 0, INT32_MAX));
}

Expr Environment::trace(Expr value) { return assumptions.if_eager(known.trace(value)); }

Tensor Environment::random_state() {
  uses_random_state_ = true;
  return random_state_;
}

}  // namespace plait::onnx
