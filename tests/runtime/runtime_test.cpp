#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/abi.h"
#include "runtime/arena.hpp"
#include "runtime/pool.hpp"
#include "runtime/quota.hpp"

namespace plait::runtime {
namespace {

using Pool = std::unique_ptr<plait_pool, decltype(&plait_pool_destroy)>;
using Arena = std::unique_ptr<plait_arena, decltype(&plait_arena_destroy)>;
using Task = std::function<void(int64_t task, int64_t worker_index, plait_worker* worker)>;

constexpr int64_t kMegabyte = 1 << 20;

Pool make_pool(int threads) { return {plait_pool_create(threads), plait_pool_destroy}; }
Arena make_arena() { return {plait_arena_create(), plait_arena_destroy}; }

int64_t launch(plait_call& call, int64_t tasks, const Task& body) {
  const plait_kernel kernel = [](const int64_t* args, plait_worker* worker, int64_t index) {
    const Task& task = *std::bit_cast<const Task*>(args[0]);
    for (int64_t i = plait_rt_next_task(worker); i >= 0; i = plait_rt_next_task(worker)) {
      task(i, index, worker);
    }
  };
  const auto arg = std::bit_cast<int64_t>(&body);
  return plait_rt_launch(&call, 7, kernel, &arg, tasks);
}

bool runs_each_task_once(plait_pool* pool, int64_t tasks) {
  plait_call call{.pool = pool};
  std::vector<int> runs(tasks);
  std::atomic<bool> indices_in_range = true;
  launch(call, tasks, [&](int64_t task, int64_t index, plait_worker*) {
    ++runs.at(task);
    if (index >= plait_rt_workers(&call)) indices_in_range = false;
  });
  return indices_in_range && runs == std::vector<int>(tasks, 1);
}

/// The first task of each worker, in a launch where none goes on until all have come.
std::vector<int64_t> first_tasks(plait_pool* pool, int64_t tasks) {
  plait_call call{.pool = pool};
  std::vector<int64_t> first(plait_rt_workers(&call), -1);
  std::atomic<size_t> arrived = 0;
  launch(call, tasks, [&](int64_t task, int64_t index, plait_worker*) {
    if (first[index] >= 0) return;
    first[index] = task;
    ++arrived;
    while (arrived < first.size()) std::this_thread::yield();
  });
  return first;
}

TEST(Pool, RunsEachTaskOnce) {
  for (int threads : {1, 2, 3, 16}) {
    const Pool pool = make_pool(threads);
    for (int64_t tasks : {0, 1, 2, 5, 16, 1000, 50'021}) {
      EXPECT_TRUE(runs_each_task_once(pool.get(), tasks)) << threads << " threads, " << tasks;
    }
  }
  EXPECT_TRUE(runs_each_task_once(nullptr, 10));
}

TEST(Pool, LeavesItsLaunchesToALenderWhileTheLoanLasts) {
  const Pool pool = make_pool(3);
  std::vector<size_t> counts;
  {
    const Loan::Spread spread = [](const void* asked, size_t count, auto work, void* job) {
      static_cast<std::vector<size_t>*>(const_cast<void*>(asked))->push_back(count);
      std::vector<std::jthread> threads;
      for (size_t n = 0; n < count; ++n) threads.emplace_back(work, job, n);
    };
    const Loan loan(spread, &counts);
    for (int64_t tasks : {1, 2, 50'021}) EXPECT_TRUE(runs_each_task_once(pool.get(), tasks));
  }
  EXPECT_TRUE(runs_each_task_once(pool.get(), 100));
  EXPECT_EQ(counts, (std::vector<size_t>{2, 3}));
}

TEST(Pool, RehearsesEachTaskOnceOnTheCallersThread) {
  const Pool pool = make_pool(16);
  Rehearsal rehearsal;
  for (int64_t tasks : {1, 5, 16, 50'021}) EXPECT_TRUE(runs_each_task_once(pool.get(), tasks));
  plait_call call{.pool = pool.get()};
  const int64_t before = rehearsal.saved_nanoseconds;
  launch(call, 2, [caller = std::this_thread::get_id()](int64_t, int64_t, plait_worker*) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  });
  // Side by side, the two tasks would have hidden at least one's sleep.
  EXPECT_GE(rehearsal.saved_nanoseconds - before, 2'000'000);
}

TEST(Pool, KeepsBackToBackLaunchesApart) {
  const Pool pool = make_pool(4);
  for (int round = 0; round < 20'000; ++round) {
    ASSERT_TRUE(runs_each_task_once(pool.get(), round % 7)) << round;
  }
}

TEST(Pool, StartsEachWorkerAtItsFractionOfTheTasks) {
  const Pool pool = make_pool(4);
  EXPECT_EQ(first_tasks(pool.get(), 100), (std::vector<int64_t>{0, 25, 50, 75}));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // The workers fall asleep.
  EXPECT_EQ(first_tasks(pool.get(), 8), (std::vector<int64_t>{0, 2, 4, 6}));
}

TEST(Pool, StealsFromTheFarEndOfAStalledWorkersShare) {
  const Pool pool = make_pool(2);
  plait_call call{.pool = pool.get()};
  std::atomic<bool> stalled = false;
  std::atomic<int> done = 0;
  std::vector<int64_t> order;
  launch(call, 8, [&](int64_t task, int64_t index, plait_worker*) {
    if (index == 0) {
      while (!stalled) std::this_thread::yield();
      order.push_back(task);
      ++done;
    } else {
      stalled = true;
      while (done < 7) std::this_thread::yield();
    }
  });
  EXPECT_EQ(order, (std::vector<int64_t>{0, 1, 2, 3, 7, 6, 5}));
}

TEST(Pool, LetsACallerWhoFindsItBusyWorkAlone) {
  const Pool pool = make_pool(2);
  plait_call outer{.pool = pool.get()};
  std::vector<int64_t> indices;
  launch(outer, 2, [&](int64_t task, int64_t, plait_worker*) {
    if (task != 0) return;
    plait_call inner{.pool = pool.get()};
    launch(inner, 50, [&](int64_t, int64_t index, plait_worker*) { indices.push_back(index); });
  });
  EXPECT_EQ(indices, std::vector<int64_t>(50, 0));
}

TEST(Pool, ServesManyCallersAtOnce) {
  const Pool pool = make_pool(3);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 1000; ++round) ASSERT_TRUE(runs_each_task_once(pool.get(), 33));
    });
  }
}

TEST(Pool, StartsNewWorkersAfterAFork) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "TSan cannot follow threads that start after a fork";
#endif
  Pool used = make_pool(2);
  Pool unused_by_child = make_pool(2);
  const std::vector<int64_t> expected{0, 5};
  ASSERT_EQ(first_tasks(used.get(), 10), expected);
  ASSERT_EQ(first_tasks(unused_by_child.get(), 10), expected);
  const pid_t child = fork();
  if (child == 0) {
    const bool right = first_tasks(used.get(), 10) == expected;
    used.reset();
    unused_by_child.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(first_tasks(used.get(), 10), expected);
}

TEST(Call, KeepsOneWholeFailureAndLaunchesNothingMore) {
  const Pool pool = make_pool(4);
  plait_call call{.pool = pool.get(), .after_launch = [](void*, int64_t, const int64_t*) {
                    ADD_FAILURE() << "no launch succeeded";
                  }};
  const Task failing = [](int64_t task, int64_t, plait_worker* worker) {
    plait_rt_worker_fail(worker, task, task + 1000, task + 2000);
  };
  EXPECT_EQ(launch(call, 100, failing), PLAIT_CHECK_FAILED);
  plait_rt_fail(&call, -1, -1, -1);
  EXPECT_EQ(call.found, call.check + 1000);
  EXPECT_EQ(call.limit, call.check + 2000);
  EXPECT_EQ(launch(call, 1, [](auto...) { ADD_FAILURE(); }), PLAIT_CHECK_FAILED);
}

TEST(Call, ReportsEachLaunchUntilItIsCancelled) {
  std::vector<int64_t> launched;
  int32_t cancel = 0;
  plait_call call{.user = &launched, .cancel = &cancel};
  call.after_launch = [](void* user, int64_t kernel, const int64_t*) {
    static_cast<std::vector<int64_t>*>(user)->push_back(kernel);
  };
  EXPECT_EQ(launch(call, 1, [&](auto...) { cancel = 1; }), PLAIT_OK);
  EXPECT_EQ(launch(call, 1, [](auto...) { ADD_FAILURE(); }), PLAIT_CANCELLED);
  EXPECT_EQ(launched, std::vector<int64_t>{7});
}

TEST(Call, ReportsMemoryThatCannotBeHad) {
  const Arena arena = make_arena();
  for (int64_t bytes : {int64_t{-1}, int64_t{1} << 56, INT64_MAX}) {
    plait_call call{.arena = arena.get()};
    EXPECT_EQ(plait_rt_reserve(&call, bytes), nullptr);
    EXPECT_EQ(plait_rt_status(&call), PLAIT_OUT_OF_MEMORY);
    EXPECT_EQ(call.found, bytes);
  }
  plait_call call{.allocate_output = [](auto...) -> void* { return nullptr; }};
  EXPECT_EQ(plait_rt_output(&call, 0, nullptr, 0), nullptr);
  EXPECT_EQ(plait_rt_status(&call), PLAIT_OUT_OF_MEMORY);
}

TEST(Arena, GivesAlignedBlocksThatStayPut) {
  const Arena arena = make_arena();
  const std::vector<int64_t> sizes{0, 1, 100, 70'000, 3 * kMegabyte, 5, 5 * kMegabyte};
  std::vector<char*> blocks;
  for (int64_t size : sizes) {
    blocks.push_back(static_cast<char*>(reserve(*arena, size)));
    ASSERT_NE(blocks.back(), nullptr);
    EXPECT_EQ(std::bit_cast<uintptr_t>(blocks.back()) % 64, 0);
    std::memset(blocks.back(), static_cast<int>(blocks.size()), size);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    EXPECT_EQ(std::count(blocks[i], blocks[i] + sizes[i], static_cast<char>(i + 1)), sizes[i]);
  }
}

TEST(Arena, SettlesOnOneChunkThatItReuses) {
  const Arena arena = make_arena();
  const auto run = [&] {
    auto* first = static_cast<char*>(reserve(*arena, kMegabyte));
    auto* second = static_cast<char*>(reserve(*arena, 8 * kMegabyte));
    plait_arena_reset(arena.get());
    return std::pair(first, second);
  };
  run();
  const auto [first, second] = run();
  EXPECT_EQ(second, first + kMegabyte);
  *first = 42;
  EXPECT_EQ(run(), std::pair(first, second));
  EXPECT_EQ(*first, 42);
}

TEST(Arena, FollowsTheDemandUpAndDown) {
  const Arena arena = make_arena();
  for (int64_t size = 4 * kMegabyte; size < 100 * kMegabyte; size += kMegabyte) {
    reserve(*arena, size);
    plait_arena_reset(arena.get());
    ASSERT_LE(footprint(*arena), 2 * size);
  }
  for (int run = 0; run < 1000; ++run) {
    reserve(*arena, 1000);
    plait_arena_reset(arena.get());
  }
  EXPECT_LT(footprint(*arena), kMegabyte);
}

TEST(Pages, AreZeroedAndAlignedForHugePages) {
  const int64_t bytes = 3 * kMegabyte + 1;
  auto* pages = static_cast<char*>(plait_pages_allocate(bytes));
  EXPECT_EQ(std::bit_cast<uintptr_t>(pages) % (2 * kMegabyte), 0);
  EXPECT_EQ(std::count(pages, pages + bytes, 0), bytes);
  plait_pages_free(pages, bytes);
}

int32_t quota_given(const std::string& membership,
                    std::vector<std::pair<std::string, std::string>> files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  files.emplace_back("membership", membership);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const int32_t quota = cpu_quota((root / "membership").c_str(), root.c_str());
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Quota, IsTheTightestAmongAGroupsAncestors) {
  EXPECT_EQ(quota_given("0::/a/b/c", {{"a/b/c/cpu.max", "max 100000"},
                                      {"a/b/cpu.max", "800000 100000"},
                                      {"a/cpu.max", "350000 100000"},
                                      {"other/cpu.max", "100000 100000"}}),
            3);
  EXPECT_EQ(quota_given("0::/", {{"cpu.max", "20000 100000"}}), 1);
}

TEST(Quota, IsFoundInAVersion1Container) {
  EXPECT_EQ(quota_given("5:memory:/docker/x\n4:cpu,cpuacct:/docker/x\n0::/",
                        {{"cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                         {"cpu,cpuacct/cpu.cfs_period_us", "50000"}}),
            4);
}

TEST(Quota, MayBeAbsent) {
  EXPECT_EQ(quota_given("0::/", {{"cpu.max", "max 100000"}}), kNoQuota);
  EXPECT_EQ(
      quota_given("1:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}),
      kNoQuota);
  EXPECT_EQ(quota_given("nonsense", {}), kNoQuota);
  EXPECT_EQ(cpu_quota("", ""), kNoQuota);
}

TEST(AvailableThreads, FollowTheAffinity) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(plait_available_threads(), 1);
  }).join();
}

}  // namespace
}  // namespace plait::runtime
