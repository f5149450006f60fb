// The public interface of plait/deploy.hpp.
#include "plait/deploy.hpp"

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "driver/store/library/load.hpp"
#include "driver/store/library/save.hpp"

namespace plait {

std::vector<std::string> save(const Program& program, const std::string& path,
                              const SaveOptions& options) {
  const auto* compiled = dynamic_cast<const driver::CompiledProgram*>(&program.impl());
  if (compiled == nullptr)
    fail<UnsupportedError>("this program was loaded from a library; copy that library's files");
  return on_deep_stack(options, [&](const SaveOptions& same) {
    return driver::save_library(*compiled, path, same);
  });
}

Program load(const std::string& path, int threads) {
  return Program(driver::load_library(path, threads));
}

Array to_bytes(const Program& program) {
  driver::Writer writer;
  run_on_deep_stack([&] { program.impl().write(writer); });
  return writer.bytes();
}

Program from_bytes(const Array& bytes, const ProgressCallback& progress) {
  driver::Reader reader(bytes);
  switch (reader.read<Program::Impl::Kind>()) {
    case Program::Impl::Kind::Compiled:
      return Program(
          on_deep_stack([&] { return driver::CompiledProgram::read(reader, progress); }));
    case Program::Impl::Kind::Library: return Program(driver::read_library(reader));
  }
  fail<ModelError>("the stored program is of a kind that this plait does not know");
}

void set_salt(const Program& program, uint64_t salt) {
  const auto* compiled = dynamic_cast<const driver::CompiledProgram*>(&program.impl());
  if (compiled == nullptr)
    fail<UnsupportedError>("this program was loaded from a library, whose seed is fixed");
  compiled->set_salt(salt);
}

}  // namespace plait
