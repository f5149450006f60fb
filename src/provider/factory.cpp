// The library's two exports, and the factory that makes a provider for each session.
#include <fmt/format.h>

#include "provider/provider.hpp"

namespace plait::provider {
namespace {

/// The first release that is known to hand over what the bodies of a node take from around it.
constexpr uint32_t kFirstWithControlFlow = 32;

struct Factory : OrtEpFactory {
  explicit Factory(ControlFlow allowed) : OrtEpFactory{ORT_API_VERSION}, control_flow(allowed) {
    GetName = [](const OrtEpFactory*) noexcept { return kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "plait"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; };
    GetVersion = [](const OrtEpFactory*) noexcept { return version().data(); };
    GetSupportedDevices = list_devices;
    CreateEp = create;
    ReleaseEp = [](OrtEpFactory*, OrtEp* made) noexcept { delete static_cast<Provider*>(made); };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
  }

  /// The first CPU alone. Whatever the target, tensors come and go in the host's memory.
  static OrtStatus* list_devices(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                                 size_t count, OrtEpDevice** offered, size_t room,
                                 size_t* offers) noexcept {
    *offers = 0;
    for (const OrtHardwareDevice* device : std::span(devices, count)) {
      if (room == 0 || Ort::ConstHardwareDevice(device).Type() != OrtHardwareDeviceType_CPU)
        continue;
      *offers = 1;
      return Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offered);
    }
    return nullptr;
  }

  static OrtStatus* create(OrtEpFactory* self, const OrtHardwareDevice* const* /*devices*/,
                           const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                           const OrtSessionOptions* session, const OrtLogger* logger,
                           OrtEp** made) noexcept {
    return status_of([&] {
      const ControlFlow allowed = static_cast<Factory*>(self)->control_flow;
      *made = std::make_unique<Provider>(settings_of(session), allowed, logger).release();
    });
  }

  ControlFlow control_flow;
};

/// The 24 of "1.24.2", which is also the newest version of the interface that it has.
uint32_t release_of(const OrtApiBase& base) {
  const std::string_view text = base.GetVersionString();
  return std::stoul(std::string(text.substr(text.find('.') + 1)));
}

}  // namespace

extern "C" PLAIT_API OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                                  const OrtLogger* /*logger*/,
                                                  OrtEpFactory** factories, size_t /*room*/,
                                                  size_t* count) {
  const uint32_t release = release_of(*base);
  if (release < ORT_API_VERSION) {
    const std::string message = fmt::format("{} needs ONNX Runtime 1.{} or later, but this is {}",
                                            kName, ORT_API_VERSION, base->GetVersionString());
    return base->GetApi(release)->CreateStatus(ORT_EP_FAIL, message.c_str());
  }
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  return status_of([&] {
    *factories =
        new Factory(release >= kFirstWithControlFlow ? ControlFlow::Taken : ControlFlow::Left);
    *count = 1;
  });
}

extern "C" PLAIT_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // namespace plait::provider
