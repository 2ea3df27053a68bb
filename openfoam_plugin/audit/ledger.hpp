// The audit's two files: audit.csv, with a row for each checked solve, and a run's shares.json,
// with the time in each field's solves. docs/formats.md specifies both.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <tuple>

namespace pcgbandit {

struct TimedSolve {
    double time;
    long step;
    std::string region, field, solver;
    long iterations;
    double seconds;
};

struct CheckedResidual {
    double checking, initial, final, recomputed, target, floor, cpuSeconds;
    std::string entry;
    bool symmetric;
    double checkingCpu;
};

// The residual that rounding alone may leave. It grows with the solution, so a solver that blows
// up would excuse itself: beyond the first guess's floor, only a tiny part of the initial residual
// is allowed for.
double roundingFloor(double epsilon, double initial, double guessSize, double solutionSize);

// Neither file is worth a failed run, so errors in writing them are ignored.
class Ledger {
public:
    Ledger();
    ~Ledger();

    bool isOpen() const { return !store_.empty(); }
    void open(const std::string& caseFolder);
    void add(const TimedSolve& solve);
    void add(const TimedSolve& solve, const CheckedResidual& residual);

private:
    void writeShares();

    std::filesystem::path store_;
    std::ofstream rows_;
    // By region, field and whether PCGBandit solved it
    std::map<std::tuple<std::string, std::string, bool>, double> seconds_;
    double loaded_, written_, firstSolve_ = 0, lastSolve_ = 0, checking_ = 0, writing_ = 0;
    bool learning_ = false;
};

}  // namespace pcgbandit
