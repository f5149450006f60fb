#include "target/trainium.hpp"

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::target {

std::vector<Trainium> all_trainiums() {
  return {
      {.name = "nki:trn1",
       .description = "AWS Trainium and Inferentia2, NeuronCore-v2",
       .sbuf_bytes = 180'224,
       .has_constant_bias = false,
       .transposes_exactly = false},
      {.name = "nki:trn2", .description = "AWS Trainium2, NeuronCore-v3", .sbuf_bytes = 212'984},
      {.name = "nki:trn3", .description = "AWS Trainium3, NeuronCore-v4", .sbuf_bytes = 245'752},
  };
}

std::optional<Trainium> find_trainium(std::string_view name) {
  if (name.substr(0, name.find(':')) != "nki") return std::nullopt;
  const std::vector<Trainium> all = all_trainiums();
  for (const Trainium& machine : all) {
    if (machine.name == (name == "nki" ? "nki:trn2" : name)) return machine;
  }
  fail<InputError>("unknown target {}; those of its family are {}", quote(name),
                   join(all, ", ", [](const Trainium& machine) { return machine.name; }));
}

}  // namespace plait::target
