#include "fuse/gpu/nest.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/support.hpp"
#include "fuse/gpu/attention.hpp"
#include "fuse/gpu/equations.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

Exprs copies_of(const Exprs& axes) {
  return mapped(axes, [](Expr axis) { return axis.context()->axis(extent_of(axis)); });
}

Exprs axes_used(Expr read, Tensor reader) {
  return filtered(loop_axes(reader), [&](Expr axis) { return depends_on(read, axis); });
}

bool is_one_to_one(Expr read, Tensor reader) {
  return guard_of(read).is_true() &&
         covers_once(indices_of(read), tensor_of(read).shape(), axes_used(read, reader));
}

class Solver {
 public:
  explicit Solver(Stages stages) : stages_(std::move(stages)) {}

  std::optional<Nest> run() {
    if (!place_anchor()) return std::nullopt;
    for (size_t placed = 0; placed != places_.size();) {
      placed = places_.size();
      for (const Stage& stage : stages_) follow_reads(stage.tensor);
    }
    for (const Stage& stage : stages_) {
      if (!places_.contains(stage.tensor) || !express(stage)) return std::nullopt;
    }
    return std::move(nest_);
  }

 private:
  struct Place {
    Substitution axes;  ///< The value of each of the tensor's loop axes.
    bool is_wide = false;
  };

  Exprs indices_at(Tensor tensor) const {
    return mapped(tensor.axes(), [&](Expr axis) { return places_.at(tensor).axes.at(axis); });
  }

  bool place_anchor() {
    const auto first = std::ranges::find_if(stages_, is_reduction, &Stage::tensor);
    Tensor anchor = first != stages_.end() ? first->tensor : stages_.back().tensor;
    for (const Stage& stage : stages_) {
      members_.push_back(stage.tensor);
      const auto found = match_attention(stage.tensor);
      const auto is_here = [&](Tensor part) {
        return std::ranges::find(stages_, part, &Stage::tensor) != stages_.end();
      };
      if (!found || !std::ranges::all_of(found->parts, is_here)) continue;
      anchor = stage.tensor;
      attention_ = found;
    }
    nest_.axes = copies_of(anchor.axes());
    if (is_reduction(anchor)) nest_.inner = copies_of(reduction_of(anchor.body()).axes);
    Exprs all = nest_.axes;
    append(all, nest_.inner);
    Place& place = places_[anchor];
    for (size_t i = 0; i < all.size(); ++i) place.axes[loop_axes(anchor)[i]] = all[i];
    return !attention_ || absorb_attention(anchor);
  }

  /// The scores, their exponentials and their totals cease to be stages.
  bool absorb_attention(Tensor anchor) {
    const auto is_part = [&](const Stage& stage) {
      const bool folds_exponentials =
          is_reduction(stage.tensor) && stage.tensor != anchor &&
          contains(stage.tensor.operands(), tensor_of(attention_->power));
      return folds_exponentials || contains(attention_->parts, stage.tensor);
    };
    if (std::ranges::any_of(filtered(stages_, is_part), &Stage::is_result)) return false;
    std::erase_if(stages_, is_part);
    attention_ = attention_->at(places_[anchor].axes);
    nest_.is_attention = true;
    return is_closed(attention_->score) && is_closed(attention_->value) &&
           std::ranges::count_if(stages_, is_reduction, &Stage::tensor) == 1;
  }

  void follow_reads(Tensor reader) {
    for (Expr read : reads_in(reader.body())) {
      const Tensor operand = tensor_of(read);
      const bool is_stage = std::ranges::find(stages_, operand, &Stage::tensor) != stages_.end();
      if (!is_stage || places_.contains(reader) == places_.contains(operand)) continue;
      if (!is_one_to_one(read, reader)) continue;
      const auto place =
          places_.contains(reader) ? of_operand(read, reader) : of_reader(read, reader);
      if (place) places_[places_.contains(reader) ? operand : reader] = *place;
    }
  }

  /// Pairs `axes` with the inner axes, by their extents.
  bool spread(Exprs axes, Place& place) const {
    for (Expr inner : nest_.inner) {
      const auto match = std::ranges::find(axes, extent_of(inner), extent_of);
      if (match == axes.end()) return false;
      place.axes[*match] = inner;
      axes.erase(match);
    }
    return axes.empty();
  }

  std::optional<Place> of_operand(Expr read, Tensor reader) const {
    const Tensor operand = tensor_of(read);
    Place place;
    for (int dim = 0; dim < operand.rank(); ++dim) {
      const Expr index = substitute(indices_of(read)[dim], places_.at(reader).axes);
      place.axes[operand.axes()[dim]] = index;
      place.is_wide |= depends_on_any(index, nest_.inner);
    }
    const Expr points = volume(nest_.axes) * (place.is_wide ? volume(nest_.inner) : Expr(1));
    if (product(operand.shape()) != points) return std::nullopt;
    if (is_reduction(operand) &&
        (place.is_wide || !spread(reduction_of(operand.body()).axes, place)))
      return std::nullopt;
    return place;
  }

  std::optional<Place> of_reader(Expr read, Tensor reader) const {
    const Tensor operand = tensor_of(read);
    Place place{solve(indices_of(read), indices_at(operand), operand.shape(), loop_axes(reader)),
                places_.at(operand).is_wide};
    const Exprs rest =
        filtered(loop_axes(reader), [&](Expr axis) { return !place.axes.contains(axis); });
    if (!rest.empty()) {
      if (place.is_wide || !spread(rest, place)) return std::nullopt;
      place.is_wide = true;
    }
    if (!is_reduction(reader)) return place;

    // It must fold exactly the inner axes.
    const Exprs folded = reduction_of(reader.body()).axes;
    const bool is_right = std::ranges::all_of(loop_axes(reader), [&](Expr axis) {
      return contains(folded, axis) ? contains(nest_.inner, place.axes.at(axis))
                                    : !depends_on_any(place.axes.at(axis), nest_.inner);
    });
    if (!is_right || !place.is_wide) return std::nullopt;
    place.is_wide = false;
    return place;
  }

  /// `e` at a stage's place, without reads of the kernel's own tensors; or undefined.
  Expr instance(Expr e, Tensor tensor) const {
    e = substitute(substitute(e, places_.at(tensor).axes), values_);
    if (attention_) e = with_totals(e, *attention_, nest_.folds.at(0));
    return is_closed(e) ? e : Expr();
  }

  bool is_closed(Expr e) const {
    return std::ranges::none_of(reads_in(e),
                                [&](Expr read) { return contains(members_, tensor_of(read)); });
  }

  bool express(const Stage& stage) {
    const Tensor tensor = stage.tensor;
    const Expr value = is_reduction(tensor) ? add_fold(tensor) : instance(tensor.body(), tensor);
    if (!value.defined()) return false;
    const Exprs indices = indices_at(tensor);
    if (const Expr element = tensor(indices); element.op() == Op::Read) values_[element] = value;
    if (stage.is_result)
      nest_.writes.push_back({tensor, indices, value, places_.at(tensor).is_wide});
    return true;
  }

  /// The components of one tuple are tensors of their own, and become one fold again.
  Expr add_fold(Tensor tensor) {
    if (attention_) {
      nest_.folds.push_back(online_softmax(*attention_));
      return weighted_sum(nest_.folds[0]);
    }
    Reduction reduction = reduction_of(tensor.body());
    reduction.axes = nest_.inner;
    for (Expr& value : reduction.values) {
      value = instance(value, tensor);
      if (!value.defined()) return {};
    }
    for (const auto& [other, results] : nest_.folds) {
      if (other.values == reduction.values && other.identity == reduction.identity &&
          other.combiner == reduction.combiner)
        return results[reduction.result];
    }
    const Exprs results = mapped(reduction.identity, [&](Expr identity) {
      return tensor.context().local("folded", identity.type());
    });
    nest_.folds.push_back({reduction, results});
    return results[reduction.result];
  }

  Stages stages_;
  Tensors members_;
  std::optional<Attention> attention_;
  std::unordered_map<Tensor, Place> places_;
  /// What each stage's element is, by the read of it at its place.
  Substitution values_;
  Nest nest_;
};

}  // namespace

bool Nest::has_passes() const {
  return folds.size() > 1 || std::ranges::any_of(writes, &Write::is_wide);
}

std::optional<Nest> nest_of(const Stages& stages) { return Solver(stages).run(); }

std::vector<Stages> unconnected(const Stages& stages) {
  std::vector<Stages> strands;
  for (const Stage& stage : stages) {
    const Tensors operands = stage.tensor.operands();
    const auto is_operand = [&](Tensor tensor) { return contains(operands, tensor); };
    Stages strand;
    std::erase_if(strands, [&](const Stages& earlier) {
      const bool is_read = std::ranges::any_of(earlier, is_operand, &Stage::tensor);
      if (is_read) append(strand, earlier);
      return is_read;
    });
    strand.push_back(stage);
    std::ranges::sort(strand, {}, [](const Stage& own) { return own.tensor.id(); });
    strands.push_back(std::move(strand));
  }
  return strands;
}

}  // namespace plait::fuse
