// Makes a shared library of a file of kernels, kept under a hash of all that went into it. The text
// is compiled as it is, except that each asm statement becomes a call with the same instruction and
// the same operands.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "gpu/emulation/emulation.hpp"

namespace plait::emulation {
namespace {

using Words = std::vector<std::string>;

/// An image is this, and then the library's path.
constexpr std::string_view kMagic = "emulated 1 ";
constexpr size_t kNone = std::string_view::npos;

std::string contents_of(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

/// The position of the parenthesis that closes the one at `open`.
size_t closing(std::string_view text, size_t open) {
  for (size_t at = open, depth = 0; at < text.size(); ++at) {
    if (text[at] == '(') ++depth;
    if (text[at] == ')' && --depth == 0) return at;
  }
  throw std::runtime_error("a parenthesis is not closed");
}

/// From `"add %0, %1" : "=r"(a) : "r"(b) : "memory"`. It keeps the number of lines.
std::string as_call(std::string_view statement) {
  const size_t colon = std::min(statement.find(" :"), statement.size());
  std::string call = "emulated::assembly(" + std::string(statement.substr(0, colon));
  for (size_t at = colon, open = 0; (open = statement.find("\"(", at)) != kNone;) {
    const size_t quote = statement.rfind('"', open - 1);
    at = closing(statement, open + 1);
    call += ", emulated::operand(" + std::string(statement.substr(quote, open + 1 - quote)) + ", " +
            std::string(statement.substr(open + 1, at - open)) + ")";
  }
  return call + ")" + std::string(std::ranges::count(statement.substr(colon), '\n'), '\n');
}

std::string without_assembly(std::string text) {
  for (const std::string_view keyword : {" asm(", " asm volatile("}) {
    for (size_t at = 0; (at = text.find(keyword, at)) != kNone;) {
      const size_t open = at + keyword.size() - 1;
      const size_t close = closing(text, open);
      text.replace(at + 1, close - at, as_call(text.substr(open + 1, close - open - 1)));
    }
  }
  return text;
}

/// An Entry for the kernel whose text starts just after `__global__ void`.
std::string entry_for(std::string_view kernel) {
  std::string_view most_threads = "1024";
  if (kernel.starts_with(" __launch_bounds__")) {
    kernel.remove_prefix(kernel.find('('));
    most_threads = kernel.substr(0, closing(kernel, 0) + 1);
    kernel.remove_prefix(most_threads.size());
  }
  const size_t start = kernel.find_first_not_of(" \n");
  const size_t open = kernel.find('(', start);
  const std::string name(kernel.substr(start, open - start));
  const auto count = 1 + std::ranges::count(kernel.substr(open, closing(kernel, open) - open), ',');
  std::ostringstream entry;
  entry << "{\"" << name << "\", [](void** p) { " << name << "(";
  for (int i = 0; i < count; ++i)
    entry << (i > 0 ? ", " : "") << "emulated::Argument{p[" << i << "]}";
  entry << "); }, " << count << ", " << most_threads << ", " << (kernel.find("shared") != kNone)
        << "},\n";
  return entry.str();
}

std::string exports_for(std::string_view text, int subgroup) {
  constexpr std::string_view kMark = "__global__ void";
  std::string entries;
  for (size_t at = text.find(kMark); at != kNone;) {
    const size_t start = at + kMark.size();
    at = text.find(kMark, start);
    entries += entry_for(text.substr(start, at - start));
  }
  const bool is_dynamic = text.find("dynamic_shared") != kNone;
  return std::string("\nalignas(1024) thread_local unsigned char dynamic_shared[") +
         (is_dynamic ? "plait::emulation::kMostSharedBytes" : "1") +
         "];\nstatic const plait::emulation::Entry entries[] = {\n" + entries +
         "{}};\n__attribute__((visibility(\"default\"))) plait::emulation::Exports plait_emulated{"
         "entries, " +
         std::to_string(subgroup) +
         ", &emulated::machine, [] { return +dynamic_shared; }, "
         "sizeof dynamic_shared};\n";
}

bool succeeds(Words command, const std::string& log) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0644);
  pid_t child = 0;
  int status = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return status == 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

Compiled compile(std::string_view text, const Words& options) {
  Words command{EMULATION_COMPILER,
                "-std=c++17",
                "-O0",
                "-w",
                "-pipe",
                "-shared",
                "-fPIC",
                "-fvisibility=hidden",
                "-fno-exceptions",
                "-fno-strict-aliasing",
                "-ffp-contract=off",
                "-ftrivial-auto-var-init=pattern",
                "-nodefaultlibs",
                "-I",
                EMULATION_HEADERS,
                "-fsanitize=alignment,bounds,signed-integer-overflow,shift",
                "-fsanitize=integer-divide-by-zero,float-cast-overflow"};
  int subgroup = 0;
  for (const std::string& option : options) {
    const std::string value = option.substr(option.find('=') + 1);
    if (option.starts_with("-D")) command.push_back(option);
    if (value.starts_with("gfx")) subgroup = value.starts_with("gfx9") ? 64 : 32;
    if (value.starts_with("sm_") || value.starts_with("compute_")) {
      subgroup = 32;
      const int capability = std::stoi(value.substr(value.find('_') + 1));
      command.push_back("-D__CUDA_ARCH__=" + std::to_string(capability * 10));
      if (value == "sm_90a") command.emplace_back("-D__CUDA_ARCH_FEAT_SM90_ALL");
    }
  }
  if (subgroup == 0) return {.log = "no option names an architecture"};

  const std::string source = "#include \"builtins.inc\"\n#line 1\n" +
                             without_assembly(std::string(text)) + exports_for(text, subgroup);
  std::string key = source + contents_of(EMULATION_HEADERS "/builtins.inc") +
                    contents_of(EMULATION_HEADERS "/interface.hpp");
  for (const std::string& word : command) key += word;
  const std::string stem = EMULATION_CACHE "/" + std::to_string(std::hash<std::string>()(key));
  Compiled compiled{.image = std::string(kMagic) + stem + ".so" + '\0'};
  if (std::filesystem::exists(stem + ".so")) return compiled;

  static std::atomic<int> drafts = 0;
  const std::string draft = stem + "-" + std::to_string(getpid()) + "-" + std::to_string(drafts++);
  std::filesystem::create_directories(EMULATION_CACHE);
  std::ofstream(draft + ".cpp") << source;
  command.insert(command.end(), {draft + ".cpp", "-o", draft + ".so", "-lm", "-lc", "-lgcc"});
  const bool is_built = succeeds(command, draft + ".log");
  const std::string log = contents_of(draft + ".log");
  std::filesystem::remove(draft + ".log");
  std::filesystem::rename(draft + ".cpp", stem + ".cpp");
  if (!is_built) return {.log = stem + ".cpp does not compile:\n" + log};
  std::filesystem::rename(draft + ".so", stem + ".so");
  return compiled;
}

Module::Module(const void* image) {
  const auto* text = static_cast<const char*>(image);
  if (std::strncmp(text, kMagic.data(), kMagic.size()) != 0)
    throw std::runtime_error("not an image of the emulation's");
  void* library = dlopen(text + kMagic.size(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  library_.reset(library, dlclose);
  const auto* exports = static_cast<const Exports*>(dlsym(library, "plait_emulated"));
  for (const Entry* entry = exports->entries; entry->name != nullptr; ++entry)
    kernels_.push_back({entry, exports, library, entry->parameters});
}

const Kernel* Module::find(const std::string& name) const {
  const auto found =
      std::ranges::find(kernels_, name, [](const Kernel& k) { return k.entry->name; });
  return found != kernels_.end() ? &*found : nullptr;
}

}  // namespace plait::emulation
