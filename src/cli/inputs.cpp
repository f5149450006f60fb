#include "cli/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/file.hpp"
#include "cli/npy.hpp"
#include "cli/text.hpp"
#include "cli/values.hpp"

namespace plait::cli {
namespace {

using Infos = std::vector<TensorInfo>;

constexpr size_t kInputsShown = 3;
constexpr size_t kSizesShown = 6;

[[noreturn]] void reject_name(const std::string& name, const std::vector<std::string>& names,
                              std::string_view noun) {
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), quote);
  std::string known = names.empty() ? "the model has none"
                                    : fmt::format("the model's {}s are {}", noun, join(quoted));
  throw InputError(fmt::format("there is no {} named {}; {}", noun, quote(name), known));
}

/// Throws unless each name in `dims` is a size of one of the inputs.
void check_size_names(const Infos& inputs, const Sizes& dims) {
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) {
    for (const Dim& dim : input.shape) {
      const auto* name = std::get_if<std::string>(&dim);
      if (name != nullptr && std::ranges::find(names, *name) == names.end()) names.push_back(*name);
    }
  }
  for (const auto& [name, size] : dims) {
    if (std::ranges::find(names, name) == names.end()) reject_name(name, names, "size");
  }
}

/// The contents of .npy files, which cannot be parsed until their inputs' types are known.
class GivenFiles {
 public:
  explicit GivenFiles(const Request& request) {
    for (const auto& [name, path] : request.input_files) files_[name] = {path, read_file(path)};
    for (const std::string& path : request.input_archives) {
      for (auto& [key, bytes] : read_npz(path)) {
        if (const auto [file, is_new] = files_.try_emplace(key, path, std::move(bytes)); !is_new) {
          throw InputError(fmt::format("input {} is given twice: by {} and by {}", quote(key),
                                       quote(file->second.first), quote(path)));
        }
      }
    }
  }

  std::optional<Array> take(const std::string& name, DType expected) {
    const auto file = files_.extract(files_.contains(name) ? name : npz_key(name));
    if (!file) return std::nullopt;
    const auto& [path, bytes] = file.mapped();
    try {
      return parse_npy(bytes, expected);
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("input {}: cannot read {}: {}", quote(name), quote(path), error.what()));
    }
  }

  void require_all_taken(const std::vector<std::string>& names) const {
    if (!files_.empty()) reject_name(files_.begin()->first, names, "input");
  }

 private:
  /// By the array's name: a path, and the bytes.
  std::map<std::string, std::pair<std::string, std::string>> files_;
};

NamedValues read_given(const Infos& inputs, const Infos& defaults, const Request& request) {
  GivenFiles files(request);
  NamedValues values;
  std::vector<std::string> names;
  for (const Infos* list : {&inputs, &defaults}) {
    for (const TensorInfo& input : *list) {
      Value value{input.is_sequence ? Value::Form::Sequence : Value::Form::Tensor};
      const auto next_name = [&] {
        return input.is_sequence ? element_name(input.name, value.arrays.size()) : input.name;
      };
      if (list == &inputs) names.push_back(next_name());
      while (const std::optional<Array> array = files.take(next_name(), input.dtype))
        value.arrays.push_back(*array);
      if (!value.arrays.empty()) values[input.name] = std::move(value);
    }
  }
  files.require_all_taken(names);
  return values;
}

/// In the order of the inputs. An array of the wrong rank gives none: the program will reject it.
std::vector<std::pair<std::string, int64_t>> sizes_in(const Infos& inputs,
                                                      const NamedValues& values) {
  std::vector<std::pair<std::string, int64_t>> sizes;
  Sizes seen;
  for (const TensorInfo& input : inputs) {
    if (!values.contains(input.name)) continue;
    const std::vector<int64_t>& shape = values.at(input.name).arrays.at(0).shape();
    for (size_t axis = 0; axis < shape.size() && shape.size() == input.shape.size(); ++axis) {
      const auto* name = std::get_if<std::string>(&input.shape[axis]);
      if (name != nullptr && seen.emplace(*name, shape[axis]).second)
        sizes.emplace_back(*name, shape[axis]);
    }
  }
  return sizes;
}

std::string abridged(std::vector<std::string> items, size_t most) {
  if (items.size() <= most + 1) return join(items);
  const size_t more = items.size() - most;
  items.resize(most);
  return fmt::format("{} and {} more", join(items), more);
}

void note_choices(const Infos& inputs, const NamedValues& given, const NamedValues& all,
                  Sizes set) {
  std::vector<std::string> parts;
  for (const auto& [name, size] : sizes_in(inputs, given)) {
    if (const int64_t wanted = set.emplace(name, size).first->second; wanted != size) {
      parts.push_back(fmt::format("using {}={} as a given input has it, not {}", name_text(name),
                                  size, wanted));
    }
  }
  std::vector<std::string> made, absent, sizes;
  for (const TensorInfo& input : inputs) {
    if (!all.contains(input.name)) {
      absent.push_back(name_text(input.name));
    } else if (!given.contains(input.name)) {
      const Array& array = all.at(input.name).arrays.at(0);
      made.push_back(name_text(input.name) + (array.shape().empty() ? " = " + values_text(array)
                                                                    : ": " + type_text(array)));
    }
  }
  for (const auto& [name, size] : sizes_in(inputs, all)) {
    if (!set.contains(name)) sizes.push_back(fmt::format("{}={}", name_text(name), size));
  }
  if (!made.empty()) parts.push_back("made up " + abridged(made, kInputsShown));
  if (!sizes.empty()) parts.push_back("chose " + abridged(sizes, kSizesShown));
  if (!absent.empty()) parts.push_back("left out the optional " + abridged(absent, kInputsShown));
  if (parts.empty()) return;
  const bool has_made_any = !made.empty() || !absent.empty();
  note(fmt::format("{}{}", fmt::join(parts, "; "),
                   !sizes.empty() ? " (see --input and --dim)"
                   : has_made_any ? " (see --input)"
                                  : ""));
}

template <class Sample>
NamedValues gather(const Infos& inputs, const Infos& defaults, const Request& request,
                   Sample sample) {
  Infos parameters = inputs;
  parameters.insert(parameters.end(), defaults.begin(), defaults.end());
  check_size_names(parameters, request.dims);
  const NamedValues given = read_given(inputs, defaults, request);
  Options options = request.options;
  options.dims = request.dims;
  NamedValues all = sample(given, options);
  note_choices(inputs, given, all, request.dims);
  return all;
}

}  // namespace

Options pinned_options(const Model& model, const Request& request) {
  if (!request.dims.empty()) check_size_names(inputs_of(model), request.dims);
  Options options = request.options;
  options.dims = request.dims;
  return options;
}

NamedValues gather_values(const Model& model, const Request& request) {
  return gather(inputs_of(model), defaults_of(model), request,
                [&](const NamedValues& given, const Options& options) {
                  return sample_inputs(model, given, options, request.sizing);
                });
}

NamedValues gather_values(const Program& library, const Request& request) {
  return gather(library.inputs(), library.defaults(), request,
                [&](const NamedValues& given, const Options& options) {
                  return sample_inputs(library, given, options);
                });
}

}  // namespace plait::cli
