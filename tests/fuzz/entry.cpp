#include "fuzz/reader.hpp"

/// Any other exception, an InternalError above all, ends the process and so is a finding.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    plait::fuzz::read({reinterpret_cast<const char*>(data), size});
  } catch (const plait::ModelError&) {
    return 0;
  } catch (const plait::UnsupportedError&) {
    return 0;
  } catch (const plait::InputError&) {
    return 0;
  }
  return 0;
}
