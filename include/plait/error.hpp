// The exceptions that plait throws. Each message names the place, what was found and what would be
// right.
#pragma once

#include <stdexcept>

#include "plait/export.hpp"

namespace plait {

class PLAIT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The file is not a valid model.
class PLAIT_API ModelError : public Error {
 public:
  using Error::Error;
};

/// The model or the target is valid, but plait cannot compile it.
class PLAIT_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// An input or an option does not suit the model. The program stays usable.
class PLAIT_API InputError : public Error {
 public:
  using Error::Error;
};

/// An input was found bad, such as an index out of range, after a run had begun to write to the
/// caller's arrays.
class PLAIT_API PartlyWrittenError : public InputError {
 public:
  using InputError::InputError;
};

/// The device is missing, lacks a feature or ran out of memory.
class PLAIT_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A bug in plait.
class PLAIT_API InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
