#pragma once

#include <span>

#include "runtime/standalone/image.h"

namespace plait::runtime {

inline constexpr const plait_image& kImage = plait_own_image;

template <class List>
auto items_of(const List& list) {
  return std::span(list.items, list.count);
}

}  // namespace plait::runtime
