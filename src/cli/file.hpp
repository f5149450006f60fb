// Reading and writing whole files, with errors that name them.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace plait::cli {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

std::string read_file(const std::string& path);

/// A file that appears whole on `commit()`, or not at all. A device or a pipe is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();

  void write(std::string_view bytes);
  size_t size() const { return size_; }
  void commit();

 private:
  void require(bool succeeded) const;

  std::string path_;
  std::string destination_;  ///< The path, with links followed.
  std::string temporary_;    ///< Empty when there is none to rename or remove.
  std::unique_ptr<std::FILE, CloseFile> file_;
  size_t size_ = 0;
};

}  // namespace plait::cli
