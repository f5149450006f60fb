// The operators of ai.onnx.ml that prepare a model's features, or present its results.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/labels.hpp"
#include "frontend/onnx/ml.hpp"
#include "ops/scalar.hpp"
#include "ops/search.hpp"
#include "ops/tables.hpp"

namespace plait::onnx {
namespace {

/// `values` has one element, or one for each feature of `x`.
Tensor per_feature(Tensor values, Tensor x, std::string_view name) {
  ops::require_min_rank(x, 1);
  ops::require_broadcasts_to(values, x.shape(), fmt::format("`{}`", name));
  return values;
}

Results binarize(Node& node) {
  const double threshold = node.real("threshold", 0);
  return ops::map(node.input(0, Elements::Number),
                  [&](Expr x) { return ops::same_type(x, cast(DType::F64, x) > threshold); });
}

Results scale(Node& node) {
  const Tensor x = node.input(0, Elements::Number);
  const DType real = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const auto list = [&](const std::string& name, double fallback) {
    std::vector<double> values = numbers_of(node, name);
    if (values.empty()) values = {fallback};
    return per_feature(ops::table(node.context(), real, values), x, name);
  };
  return ops::map({x, list("offset", 0), list("scale", 1)}, [&](const Exprs& e) {
    return cast(DType::F32, (cast(real, e[0]) - e[1]) * e[2]);
  });
}

Results impute(Node& node) {
  const Tensor x = node.input(0, Elements::Number);
  const bool is_real = is_float(x.dtype());
  const double real = node.real("replaced_value_float", 0);
  const int64_t integer = node.integer("replaced_value_int64", 0);
  const std::vector<double> reals = numbers_of(node, "imputed_value_floats");
  const Ints integers = node.integers("imputed_value_int64s", Ints());
  const std::string_view name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  if (is_real ? reals.empty() : integers.empty())
    fail<ModelError>("for {} it needs `{}`, which is missing", ops::describe(x), name);
  const Tensor values = is_real ? ops::table(node.context(), DType::F32, reals)
                                : ops::table(node.context(), DType::I64, integers);
  return ops::map({x, per_feature(values, x, name)}, [&](const Exprs& e) {
    const Expr given = e[0];
    Expr is_missing = is_real ? eq(given, real) : eq(cast(DType::I64, given), integer);
    if (is_real && std::isnan(real)) is_missing = is_nan(given);
    return select(is_missing, ops::same_type(given, e[1]), given);
  });
}

Results normalize(Node& node) {
  enum class Norm : uint8_t { Max, L1, L2 };
  const auto norm =
      node.choice<Norm>("norm", {{"MAX", Norm::Max}, {"L1", Norm::L1}, {"L2", Norm::L2}});
  const Tensor x = ops::astype(node.input(0, Elements::Number), DType::F32);
  if (x.rank() != 1) ops::require_rank(x, 2);
  const auto term = [&](Expr value) { return norm == Norm::L1 ? abs(value) : value * value; };
  const Tensor totals =
      norm == Norm::Max ? ops::reduce(x, ir::Op::Max, {-1}) : ops::sum(ops::map(x, term), {-1});
  return ops::map(x, totals, [&](Expr value, Expr total) {
    return select(eq(total, 0.0), value, value / (norm == Norm::L2 ? sqrt(total) : total));
  });
}

/// A vector counts as one row, as in ONNX Runtime and ONNX's own evaluator.
Results extract_features(Node& node) {
  const Tensor x = node.input(0);
  ops::require_min_rank(x, 1);
  const Tensor indices = ops::reshape(node.input(1, Elements::Integer), {-1});
  return ops::take(x.rank() == 1 ? ops::expand_dims(x, {0}) : x, indices, -1);
}

/// Each input is cut, or filled with zeros, to its stated number of features.
Results join_features(Node& node) {
  const Ints widths = node.integers("inputdimensions");
  require_length("inputdimensions", widths.size(), node.inputs().size(), "input");
  Tensors parts;
  for (const int64_t width : widths) {
    Tensor x = node.input(parts.size(), Elements::Number);
    x = x.rank() > 2 ? ops::reshape(x, {x.dim(0), product(ops::drop(x.shape(), 1))})
                     : rows_of(node, parts.size());
    parts.push_back(ops::compute(node.context(), {x.dim(0), width}, [&](const Exprs& i) {
      return cast(DType::F32, ir::read(x, i, i[1] < x.dim(1), 0));
    }));
  }
  return ops::concatenate(parts, 1);
}

Results one_hot(Node& node) {
  ir::Context& context = node.context();
  refuse_strings(node, "cats_strings");
  const Tensor categories = ops::table(context, DType::I64, node.integers("cats_int64s"));
  const Tensor x = ops::astype(node.input(0, Elements::Number), DType::I64);
  const Tensor matches = ops::map(ops::expand_dims(x, {-1}), categories, ir::eq);
  const Tensor hot = ops::astype(matches, DType::F32);
  if (node.flag("zeros", true)) return hot;
  const int check = context.add_check("a value is none of the categories, and `zeros` is 0");
  const Tensor faults = ops::map(ops::reduce(matches, ir::Op::Max, {-1}), [&](Expr is_known) {
    return checked(cast(ir::kIndex, cast(DType::I64, !is_known)), 1, check);
  });
  return ops::map({hot, faults}, [](const Exprs& e) { return e[0] + cast(DType::F32, e[1]); });
}

/// The keys or the values of a LabelEncoder, in whichever attribute it has them.
Tensor encoder_list(Node& node, const std::string& role) {
  refuse_strings(node, role + "_strings");
  if (node.has(role + "_tensor")) {
    const Tensor list = ir::constant(node.context(), node.array(role + "_tensor"));
    ops::require_rank(list, 1, "the " + role);
    return list;
  }
  if (node.has(role + "_floats"))
    return ops::table(node.context(), DType::F32, numbers_of(node, role + "_floats"));
  return ops::table(node.context(), DType::I64, node.integers(role + "_int64s"));
}

Expr encoder_default(Node& node, DType dtype) {
  node.ignore({"default_string"});
  const Expr real = node.real("default_float", -0.0f);
  const Expr integer = node.integer("default_int64", -1);
  if (!node.has("default_tensor")) return ir::literal(dtype, is_float(dtype) ? real : integer);
  const Tensor given = ir::constant(node.context(), node.array("default_tensor"));
  return cast(dtype, ops::item(given, "`default_tensor`"));
}

/// For each element of `x`, the position of the last key that equals it, or -1. NaN equals NaN.
template <class Key>
Tensor find_keys(Tensor x, const std::vector<Key>& keys) {
  ir::Context& context = x.context();
  std::map<Key, int64_t> places;
  int64_t place_of_nan = -1;
  for (int64_t n = 0; n < std::ssize(keys); ++n)
    (std::isnan(keys[n]) ? place_of_nan : places[keys[n]]) = n;
  if (places.empty()) places[0] = -1;
  const Tensor sorted =
      ops::table(context, x.dtype(), mapped(places, [](const auto& entry) { return entry.first; }));
  const Tensor positions = ops::table(
      context, DType::I64, mapped(places, [](const auto& entry) { return entry.second; }));
  return ops::map({x, ops::count_at_most(sorted, x)}, [&](const Exprs& e) {
    const Expr value = e[0];
    const Exprs at{max(cast(ir::kIndex, e[1]) - 1, 0)};
    return select(is_nan(value), place_of_nan, select(eq(sorted(at), value), positions(at), -1));
  });
}

Results encode(Node& node) {
  for (const std::string_view name : {"classes_strings", "cats_strings"})
    refuse_strings(node, name);
  const Tensor keys = encoder_list(node, "keys");
  const Tensor values = encoder_list(node, "values");
  const Tensor x = node.input(0, Elements::Number);
  if (is_float(x.dtype()) != is_float(keys.dtype()))
    fail<ModelError>("the keys are {}, but the input is {}", name_of(keys.dtype()),
                     ops::describe(x));
  const int64_t count = keys.dim(0).bits();
  require_length("values", values.dim(0).bits(), count, "key");
  Ints integers(is_float(x.dtype()) ? 0 : count);
  for (int64_t n = 0; n < std::ssize(integers); ++n) integers[n] = keys.data().integer_at(n);
  const Tensor found = is_float(x.dtype())
                           ? find_keys(ops::astype(x, DType::F64), numbers_in(keys.data()))
                           : find_keys(ops::astype(x, DType::I64), integers);
  const Expr fallback = encoder_default(node, values.dtype());
  return ops::map(found, [&](Expr position) {
    return ir::read(values, {cast(ir::kIndex, position)}, position >= 0, fallback);
  });
}

/// The scores stay a matrix, and get their labels at the edge.
Results zip_map(Node& node) {
  if (!node.has(kLabelledColumns))
    fail<UnsupportedError>("its maps are supported only as outputs of the model");
  const Tensor scores = rows_of(node);
  ops::require_shape(scores, {scores.dim(0), node.integer(kLabelledColumns)}, "the scores");
  return ops::astype(scores, DType::F32);
}

}  // namespace

Operators ml_feature_operators() {
  return {
      {"ArrayFeatureExtractor", extract_features, {}, kMl},
      {"Binarizer", binarize, {}, kMl},
      {"CategoryMapper", encode, "From integers to [labels](classical.md#labels).", kMl},
      {"FeatureVectorizer", join_features, {}, kMl},
      {"Imputer", impute, {}, kMl},
      {"LabelEncoder", encode, "From numbers, to numbers or [labels](classical.md#labels).", kMl},
      {"Normalizer", normalize, {}, kMl},
      {"OneHotEncoder", one_hot, "Of numbers only.", kMl},
      {"Scaler", scale, {}, kMl},
      {"ZipMap", zip_map, "Only for an output of the model; see [labels](classical.md#labels).",
       kMl},
  };
}

}  // namespace plait::onnx
