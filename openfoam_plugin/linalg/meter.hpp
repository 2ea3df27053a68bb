// What a solve has cost so far: by the clock, or by counted operations for a repeatable run.
#pragma once

#include <time.h>

#include <chrono>

namespace pcgbandit {

inline double wallSeconds() {
    using namespace std::chrono;
    return duration<double>(steady_clock::now().time_since_epoch()).count();
}

// Of this thread, so that another process on the core does not count against an arm
inline double cpuSeconds() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return double(now.tv_sec) + 1e-9 * double(now.tv_nsec);
}

class Meter {
public:
    explicit Meter(bool counting) : counting_(counting), start_(counting ? 0 : cpuSeconds()) {}

    void charge(double nominalNanoseconds) { counted_ += 1e-9 * nominalNanoseconds; }
    double seconds() const { return counting_ ? counted_ : cpuSeconds() - start_; }

private:
    bool counting_;
    double start_, counted_ = 0;
};

}  // namespace pcgbandit
