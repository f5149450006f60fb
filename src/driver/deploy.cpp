// The public interface of plait/deploy.hpp.
#include "plait/deploy.hpp"

#include "base/error.hpp"
#include "driver/program.hpp"

namespace plait {

Array to_bytes(const Program& program) {
  driver::Writer writer;
  program.impl().write(writer);
  return writer.bytes();
}

Program from_bytes(const Array& bytes, const ProgressCallback& progress) {
  driver::Reader reader(bytes);
  if (reader.read<Program::Impl::Kind>() != Program::Impl::Kind::Compiled)
    fail<ModelError>("the stored program is of a kind that this plait does not know");
  return Program(driver::CompiledProgram::read(reader, progress));
}

}  // namespace plait
