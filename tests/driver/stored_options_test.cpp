// Options in pickles, from this release and from others.
#include <gmock/gmock.h>

#include "driver/store/options.hpp"
#include "plait/option_list.hpp"

namespace plait::driver {
namespace {

Options read_back(const Writer& writer) {
  Reader reader(writer.bytes());
  return read_options(reader);
}

TEST(StoredOptions, EachComesBack) {
  const Options given{.target = "cuda:sm_80",
                      .threads = 3,
                      .dims = {{"n", 2}},
                      .exact = true,
                      .seed = UINT64_MAX,
                      .deterministic = false,
                      .precision = "f16",
                      .extra_outputs = {"t", ""},
                      .cache = false};
  Writer writer;
  write_options(writer, given);
  const Options found = read_back(writer);
  for_each_option([&](const auto& field) {
    EXPECT_EQ(found.*field.member, given.*field.member) << field.name;
  });
}

TEST(StoredOptions, AnEarlierReleaseMayHaveFewerInAnotherOrder) {
  using namespace std::string_literals;
  const Options found = read_back(Writer()("seed"s, 7, "target"s, "nki"s, ""s));
  EXPECT_EQ(found.seed, 7U);
  EXPECT_EQ(found.target, "nki");
  EXPECT_EQ(found.precision, "f32");
  EXPECT_TRUE(found.deterministic);
}

TEST(StoredOptions, OneFromALaterReleaseIsNotIgnored) {
  using namespace std::string_literals;
  EXPECT_THAT([] { read_back(Writer()("colour"s, 1, ""s)); },
              testing::ThrowsMessage<ModelError>(testing::HasSubstr("\"colour\"")));
}

}  // namespace
}  // namespace plait::driver
