#include "driver/store/library/linker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <sstream>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/support.hpp"
#include "driver/store/new_file.hpp"
#include "runtime/processor.hpp"

namespace plait::driver {
namespace {

namespace fs = std::filesystem;

constexpr int kMillisecondsBetweenReports = 50;
constexpr size_t kMostOfTheLog = 2000;

std::string reason_of(int error) { return std::generic_category().message(error); }

std::vector<std::string> words_of(const char* variable, char separator) {
  const char* text = std::getenv(variable);
  std::istringstream stream(text != nullptr ? text : "");
  std::vector<std::string> words;
  for (std::string word; std::getline(stream, word, separator);) {
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

/// Its absolute path, or nothing.
std::string find_program(const std::string& name) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const std::string& folder :
       is_path ? std::vector<std::string>{"."} : words_of("PATH", ':')) {
    std::error_code error;
    const fs::path path = fs::absolute(fs::path(folder) / name, error);
    if (fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

std::vector<std::string> find_compiler(const std::string& machine) {
  if (std::vector<std::string> command = words_of("PLAIT_CC", ' '); !command.empty()) {
    const std::string name = std::exchange(command[0], find_program(command[0]));
    if (command[0].empty())
      fail<UnsupportedError>("PLAIT_CC names {} as the linker, but there is no such program",
                             quote(name));
    return command;
  }
  std::vector<std::string> names{machine + "-linux-gnu-gcc"};
  if (machine == runtime::kMachine) names = {"cc", "gcc", "clang"};
  for (const std::string& name : names) {
    if (const std::string path = find_program(name); !path.empty()) return {path};
  }
  fail<UnsupportedError>(
      "writing a library needs a C compiler with its linker, and PATH has no {}; install one, or "
      "name it in PLAIT_CC",
      join(names, " or ", std::identity()));
}

/// A process that ends with this object, together with those that it started.
class Child {
 public:
  Child(const std::vector<std::string>& command, const fs::path& folder) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) fail<Error>("cannot run the linker: {}", reason_of(errno));
    output_ = ends[0];
    const int error = start(command, folder, ends[1]);
    close(ends[1]);
    if (error == 0) return;
    close(output_);
    fail<Error>("cannot run the linker {}: {}", quote(command[0]), reason_of(error));
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ > 0) {
      kill(-id_, SIGKILL);
      succeeds();
    }
    close(output_);
  }

  /// Adds what it writes within a moment to `log`. False once it has closed its output.
  bool read(std::string& log) const {
    pollfd wanted{output_, POLLIN, 0};
    if (poll(&wanted, 1, kMillisecondsBetweenReports) <= 0) return true;
    char block[4096];
    const ssize_t count = ::read(output_, block, sizeof(block));
    if (count > 0) log.append(block, count);
    return count > 0 || (count < 0 && errno == EINTR);
  }

  bool succeeds() {
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
    id_ = 0;
    return status == 0;
  }

 private:
  int start(const std::vector<std::string>& command, const fs::path& folder, int output) {
    const auto pointer_to = [](const std::string& text) { return const_cast<char*>(text.c_str()); };
    std::vector<char*> arguments = mapped(command, pointer_to);
    arguments.push_back(nullptr);
    // So that its own temporary files go with the folder.
    const std::string temporary = "TMPDIR=" + folder.native();
    std::vector<char*> environment{pointer_to(temporary)};
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (!std::string_view(*entry).starts_with("TMPDIR=")) environment.push_back(*entry);
    }
    environment.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawn(&id_, arguments[0], &actions, &attributes, arguments.data(),
                                  environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
  }

  pid_t id_ = 0;
  int output_ = -1;
};

}  // namespace

Linker::Linker(const std::string& machine) : command_(find_compiler(machine)) {
  const char* setting = std::getenv("TMPDIR");
  const fs::path parent = fs::absolute(setting != nullptr && *setting != '\0' ? setting : "/tmp");
  std::string folder = parent / "plait-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    const std::string reason = reason_of(errno);
    fail<InputError>("cannot make a folder in {} for the linker: {}; TMPDIR names another",
                     quote(parent.native()), reason);
  }
  folder_ = folder;
}

Linker::~Linker() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void Linker::add_file(const std::string& name, const std::vector<Piece>& pieces) const {
  fs::create_directories((folder_ / name).parent_path());
  NewFile file(folder_ / name, NewFile::Private());
  for (const Piece& piece : pieces) file.write(piece.offset, bytes_of(piece.bytes));
  file.commit();
}

void Linker::add_file(const std::string& name, std::string_view bytes) const {
  add_file(name, {Piece{0, array_of(bytes)}});
}

Array Linker::link(std::vector<std::string> arguments, const ProgressCallback& progress) const {
  arguments.insert(arguments.begin(), command_.begin(), command_.end());
  arguments.insert(arguments.end(), {"-o", "model.so"});
  Child child(arguments, folder_);
  std::string log;
  while (child.read(log)) progress({"linking"});
  const bool succeeded = child.succeeds() && fs::exists(folder_ / "model.so");
  const MappedFile file = succeeded ? map_file(folder_ / "model.so") : MappedFile();
  if (!file.bytes.starts_with("\177ELF")) {
    log.resize(std::min(log.find_last_not_of('\n') + 1, kMostOfTheLog));
    fail<Error>("the linker {} failed{}{}", quote(command_[0]), log.empty() ? "" : ":\n", log);
  }
  return array_of(file.bytes, file.owner);
}

}  // namespace plait::driver
