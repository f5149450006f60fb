// Writing a library: the variants' objects, tables that describe them, their weights and the
// runtime, linked. Every file is written in full before any takes its name, and the library last.
#include "driver/store/library/save.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/store/library/c_source.hpp"
#include "driver/store/library/elf.hpp"
#include "driver/store/library/embedded.hpp"
#include "driver/store/library/linker.hpp"
#include "driver/store/library/side_files.hpp"
#include "driver/store/replaceable.hpp"

namespace plait::driver {
namespace {

namespace fs = std::filesystem;

/// Code reaches data with offsets of 32 bits, and a linker holds the whole library in memory.
constexpr int64_t kMostWeightsInside = int64_t{1} << 30;
constexpr size_t kBytesBetweenReports = size_t{32} << 20;

bool is_word_letter(unsigned char c) { return c < 128 && (std::isalnum(c) != 0 || c == '_'); }

std::string name_for(const fs::path& path, const std::string& given) {
  if (!std::ranges::all_of(given, is_word_letter))
    fail<InputError>("the name {} must be of letters, digits and underscores", quote(given));
  if (!given.empty()) return given;
  std::string name = path.stem();
  if (name.starts_with("lib") && name.size() > 3) name.erase(0, 3);
  std::ranges::replace_if(name, std::not_fn(is_word_letter), '_');
  return name;
}

void require_standalone(const Artifact& artifact) {
  if (artifact.nki) {
    fail<UnsupportedError>(
        "a program for {} is a Python module, not a library; `plait compile --emit DIR` writes it",
        artifact.manifest.target);
  }
  if (artifact.device && artifact.device->is_apart)
    fail<UnsupportedError>(
        "a program that was compiled with PLAIT_SEPARATE_BUFFERS cannot be saved");
  const std::string& machine = artifact.processor.machine;
  if (runtime_archive(machine).empty()) {
    fail<UnsupportedError>(
        "this build of plait has no runtime for {0}; install {0}-linux-gnu-g++, and build it again",
        machine);
  }
}

/// Variants share them. It returns a digest of them all.
Digest place_weights(Contents& contents) {
  std::vector<Array> all;
  for (const Weight& weight : weights_of(contents.variants)) {
    const int64_t offset = round_up(contents.weight_bytes, kWeightAlignment);
    contents.weight_offsets[weight.id.key] = offset;
    if (weight.id.bytes == 0) continue;
    contents.weights.push_back({offset, all.emplace_back(weight.bytes)});
    contents.weight_bytes = contents.weights.back().end();
  }
  return digest_of(all);
}

Array link(const Contents& contents, const ProgressCallback& progress) {
  const std::string& machine = contents.variants[0].artifact.processor.machine;
  const Linker linker(machine);
  progress({"linking"});
  linker.add_file("plait/plait.h", public_header());
  linker.add_file("runtime/abi.h", runtime_header());
  linker.add_file("runtime/standalone/image.h", image_header());
  linker.add_file("runtime.a", runtime_archive(machine));
  linker.add_file("model.c", source_of(contents));
  linker.add_file(
      "exports", fmt::format("{{ global: plait_entry; plait_get_{}; local: *; }};", contents.name));
  if (contents.side_file.empty()) linker.add_file(kWeightsFile, contents.weights);

  std::vector<std::string> arguments{"-shared", "-fPIC", "-std=gnu11", "-I.", "model.c"};
  for (size_t n = 0; n < contents.variants.size(); ++n) {
    for (const std::string& object :
         with_prefix(contents.variants[n].artifact.objects, prefix_of_variant(n))) {
      arguments.push_back(fmt::format("{}.o", arguments.size()));
      linker.add_file(arguments.back(), object);
    }
  }
  arguments.insert(arguments.end(),
                   {"runtime.a", "-Wl,--version-script=exports,--gc-sections,--as-needed",
                    "-Wl,-z,defs,-z,noexecstack,-z,relro,-z,now", "-pthread", "-lm", "-ldl"});
  // A device, with the memory that it keeps for reuse, lasts as long as the process.
  if (contents.variants[0].artifact.device) arguments.emplace_back("-Wl,-z,nodelete");
  return linker.link(std::move(arguments), progress);
}

void write(NewFile& file, const std::vector<Piece>& pieces, const ProgressCallback& progress) {
  for (const Piece& piece : pieces) {
    const std::string_view bytes = bytes_of(piece.bytes);
    for (size_t done = 0; done < bytes.size(); done += kBytesBetweenReports) {
      progress({"writing"});
      file.write(piece.offset + static_cast<int64_t>(done),
                 bytes.substr(done, kBytesBetweenReports));
    }
  }
  file.sync();
}

fs::path library_path(const std::string& path) {
  if (fs::path(path).extension() != ".so")
    fail<InputError>("a library's path must end in .so, but is {}", quote(path));
  return path;
}

fs::path replaceable(fs::path path, const Paths& inputs) {
  require_replaceable(path, inputs);
  return path;
}

}  // namespace

LibraryFiles::LibraryFiles(const std::string& path, const Paths& inputs)
    : library(replaceable(library_path(path), inputs), 0777),
      header(replaceable(fs::path(path).replace_extension(".h"), inputs)) {}

std::vector<std::string> save_library(const CompiledProgram& program, const std::string& path,
                                      const SaveOptions& options) {
  const ProgressCallback progress = options.progress ? options.progress : [](const Progress&) {};
  const Paths inputs = program.model().paths();
  auto [library, header] = LibraryFiles(path, inputs);

  const auto calls = mapped(
      options.calls, [&](const NamedValues& call) { return program.parameters().match(call); });
  Contents contents{name_for(path, options.name), program.target(), program.parameters(),
                    program.variants_for(calls, progress)};
  require_standalone(contents.variants[0].artifact);
  const Digest digest = place_weights(contents);
  std::optional<NewFile> side;
  if (contents.weight_bytes > (options.side_file ? 0 : kMostWeightsInside)) {
    contents.side_file = side_file_name(path, digest);
    side.emplace(replaceable(fs::path(path).replace_filename(contents.side_file), inputs), 0666,
                 holder_of_weights(path));
  }

  const Array linked = link(contents, progress);
  const std::string seal = seal_of(linked);
  write(library, {{0, linked}, {std::ssize(bytes_of(linked)), array_of(seal)}}, progress);
  write(header, {{0, array_of(header_of(contents))}}, progress);
  std::vector<std::string> written{path, header.path()};
  if (side) {
    write(*side, contents.weights, progress);
    written.push_back(side->path());
  }

  progress({"writing"});
  if (side) side->commit();
  header.commit();
  library.commit();
  return written;
}

}  // namespace plait::driver
