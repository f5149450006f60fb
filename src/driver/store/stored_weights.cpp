#include "driver/store/stored_weights.hpp"

#include <set>

#include "base/mapped_file.hpp"
#include "base/support.hpp"

namespace plait::driver {
namespace {

/// A weight that lies in a pickle keeps all of it alive, so programs that have nothing in common
/// but a bias of zeros should not share that.
constexpr int64_t kFewestBytesToOffer = 64 << 10;

}  // namespace

std::vector<Weight> weights_of(std::span<const Compiled> variants) {
  std::vector<Weight> weights;
  std::set<Digest> seen;
  for (const Compiled& variant : variants) {
    for (const Weight& weight : variant.artifact.weights) {
      if (seen.insert(weight.id.key).second) weights.push_back(weight);
    }
  }
  return weights;
}

void write_weights(Writer& writer, const std::vector<Weight>& weights) {
  const std::vector<Digest> digests = digests_of(mapped(weights, std::mem_fn(&Weight::bytes)));
  writer(weights.size());
  for (size_t n = 0; n < weights.size(); ++n)
    writer(weights[n].id.key, Blob{weights[n].bytes, digests[n]});
}

void StoredWeights::fill(std::span<Compiled> variants) const {
  std::vector<Weight> weights = weights_of(variants);
  const std::vector<Digest> digests = digests_of(mapped(weights, [&](const Weight& weight) {
    require_whole(has(weight));
    return blobs_.at(weight.id.key).array;
  }));
  for (size_t n = 0; n < weights.size(); ++n)
    require_whole(digests[n] == blobs_.at(weights[n].id.key).digest);

  std::vector<Weight*> misaligned;
  for (Weight& weight : weights) {
    const Array& stored = blobs_.at(weight.id.key).array;
    if (std::optional<Array> held = find_weight(weight.id)) {
      weight.bytes = std::move(*held);
    } else if (reinterpret_cast<uintptr_t>(stored.data()) % kWeightAlignment != 0) {
      misaligned.push_back(&weight);
    } else {
      weight.bytes = stored;
      if (is_mapped(stored) || weight.id.bytes >= kFewestBytesToOffer) share(weight);
    }
  }
  allocate(misaligned);
  for (Weight* weight : misaligned) {
    std::copy_n(blobs_.at(weight->id.key).array.data(), weight->id.bytes, weight->bytes.data());
    share(*weight);
  }

  std::map<Digest, Array> bytes;
  for (const Weight& weight : weights) bytes[weight.id.key] = weight.bytes;
  for (Compiled& variant : variants) {
    for (Weight& weight : variant.artifact.weights) weight.bytes = bytes.at(weight.id.key);
  }
}

}  // namespace plait::driver
