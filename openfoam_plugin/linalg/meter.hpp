// What a solve has cost so far: by the clock, or by counted operations for a repeatable run.
#pragma once

#include <chrono>

namespace pcgbandit {

inline double wallSeconds() {
    using namespace std::chrono;
    return duration<double>(steady_clock::now().time_since_epoch()).count();
}

class Meter {
public:
    explicit Meter(bool counting) : counting_(counting), start_(wallSeconds()) {}

    void charge(double nominalNanoseconds) { counted_ += 1e-9 * nominalNanoseconds; }
    double seconds() const { return counting_ ? counted_ : wallSeconds() - start_; }

private:
    bool counting_;
    double start_, counted_ = 0;
};

}  // namespace pcgbandit
