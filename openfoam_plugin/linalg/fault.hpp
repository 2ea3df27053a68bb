// Faults on demand, to test the fallbacks on real runs: PCGBANDIT_FAULT=KIND[:RANK], where KIND is
// nan, stall, breakdown or memory.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>

#include "linalg/parallel/communicator.hpp"

namespace pcgbandit {

class Fault {
public:
    // Throws std::invalid_argument for a setting that would inject nothing.
    explicit Fault(const Communicator& comm) {
        const char* setting = std::getenv("PCGBANDIT_FAULT");
        const std::string text = setting ? setting : "";
        anywhere_ = !text.empty();
        if (!anywhere_) return;
        for (const std::string kind : {"nan", "stall", "breakdown", "memory"}) {
            for (int rank = 0; rank < comm.size(); ++rank) {
                if (text != kind && text != kind + ":" + std::to_string(rank)) continue;
                if (text == kind || rank == comm.rank()) kind_ = kind;
                return;
            }
        }
        throw std::invalid_argument("PCGBANDIT_FAULT is '" + text +
                                    "'. Unset it, or give nan, stall, breakdown or memory, with "
                                    "':RANK' for one of this job's ranks alone.");
    }

    bool anywhere() const { return anywhere_; }

    void inSetUp() const {
        if (kind_ == "memory") throw std::bad_alloc();
        if (kind_ == "breakdown") throw Failure{Status::breakdown};
    }

    template <class T>
    void inPreconditioner(Index rows, T* z) const {
        if (kind_.empty()) return;
        if (kind_ == "nan") std::fill_n(z, rows, std::numeric_limits<T>::quiet_NaN());
        for (Index i = 0; kind_ == "stall" && i < rows; ++i)
            z[i] = T(std::rand()) / T(RAND_MAX) - T(0.5);
    }

private:
    std::string kind_;
    bool anywhere_;
};

template <class T>
class Faulty : public LinearMap<T> {
public:
    Faulty(LinearMap<T>& sound, const Fault& fault, Index rows)
        : sound_(sound), fault_(fault), rows_(rows) {}
    void restart(const Residual& residual, double goal) override { sound_.restart(residual, goal); }
    void apply(T* r, T* z) override {
        sound_.apply(r, z);
        fault_.inPreconditioner(rows_, z);
    }
    double work() const override { return sound_.work(); }

private:
    LinearMap<T>& sound_;
    const Fault& fault_;
    Index rows_;
};

}  // namespace pcgbandit
