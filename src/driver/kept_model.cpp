#include "driver/kept_model.hpp"

#include <sys/stat.h>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/store/identity.hpp"

namespace plait::driver {

KeptModel::KeptModel(frontend::Source source)
    : source_(std::move(source)), first_state_(file_state()) {}

std::optional<KeptModel::FileState> KeptModel::file_state() const {
  struct stat status{};
  if (stat(source_->mapped_path().c_str(), &status) != 0) return std::nullopt;
  return FileState{{status.st_dev, status.st_ino},
                   {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

void KeptModel::anchor() {
  if (source_) source_ = source_->anchored();
}

const frontend::Source& KeptModel::source() const {
  const auto refuse = [](const std::string& reason) {
    fail<ModelError>("this call needs the model compiled again, but {}; load it anew", reason);
  };
  if (!source_) refuse("its files had changed or gone when the program was stored");
  // A file that was removed or replaced lives on in the mapping, but one written over does not.
  const std::optional<FileState> now = first_state_ ? file_state() : std::nullopt;
  if (now && now->identity == first_state_->identity &&
      now->size_and_time != first_state_->size_and_time) {
    refuse(quote(source_->path()) + " has been written over since it was loaded");
  }
  if (external_data_ && *external_data_ != external_data_of(*source_))
    refuse(fmt::format("the external data of {} has changed", quote(source_->path())));
  return *source_;
}

}  // namespace plait::driver
