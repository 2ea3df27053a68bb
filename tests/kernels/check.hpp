// A program of checks. `PROGRAM NAME` runs one group of them, and exits 1 if any part fails.
#pragma once

#include <atomic>
#include <cstdio>
#include <map>
#include <string>

namespace testing {

inline std::atomic<int> checked, failures;

#define CHECK(condition, ...)                               \
    if (++checked, !(condition)) {                          \
        ++failures;                                         \
        std::printf("line %d: %s: ", __LINE__, #condition); \
        std::printf(__VA_ARGS__), std::puts("");            \
    }

inline std::map<std::string, void (*)()>& groups() {
    static std::map<std::string, void (*)()> all;
    return all;
}

#define GROUP(name)                                                        \
    static void name();                                                    \
    static const bool name##Listed = groups().emplace(#name, name).second; \
    static void name()

inline int runGroup(const char* name) {
    groups().at(name)();
    std::printf("%d of %d checks failed\n", failures.load(), checked.load());
    return failures || !checked;
}

}  // namespace testing
