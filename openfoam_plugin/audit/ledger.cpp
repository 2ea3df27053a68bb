#include "ledger.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <utility>

#include "stopwatch.hpp"

namespace fs = std::filesystem;

namespace pcgbandit {
namespace {

// Often enough for `inspect --watch` and for a job that is killed, and too seldom to cost anything
constexpr double secondsBetweenWrites = 10;

fs::path latestRun(const fs::path& store) {
    std::error_code error;
    std::pair<std::size_t, std::string> latest;  // run-10000 comes after run-9999
    for (fs::directory_iterator each(store, error), end; !error && each != end;
         each.increment(error)) {
        const std::string name = each->path().filename();
        if (name.rfind("run-", 0) == 0 && name.find_first_not_of("0123456789", 4) == name.npos)
            latest = std::max(latest, {name.size(), name});
    }
    return latest.first ? store / latest.second : fs::path();
}

}  // namespace

double roundingFloor(double epsilon, double initial, double guessSize, double solutionSize) {
    // In double precision the cube root is 6e-6, which allows for a condition number of 3e10.
    const double most = std::max(epsilon * guessSize, std::cbrt(epsilon) * initial);
    return std::fmin(epsilon * solutionSize, most);
}

Ledger::Ledger() : loaded_(Stopwatch::now()), written_(loaded_) {}

Ledger::~Ledger() { writeShares(); }

void Ledger::open(const std::string& caseFolder) {
    store_ = fs::path(caseFolder) / "postProcessing/PCGBandit";
}

void Ledger::add(const TimedSolve& solve) {
    const bool ours = solve.solver == "PCGBandit";
    lastSolve_ = Stopwatch::now() - checking_;
    if (seconds_.empty()) firstSolve_ = lastSolve_ - solve.seconds;
    seconds_[{solve.region, solve.field, ours}] += solve.seconds;
    learning_ |= ours;
    if (lastSolve_ + checking_ > written_ + secondsBetweenWrites) writeShares();
}

void Ledger::add(const TimedSolve& solve, const CheckedResidual& residual) {
    const double start = Stopwatch::now();
    if (!rows_.is_open()) {
        std::error_code ignored;
        fs::create_directories(store_, ignored);
        rows_.open(store_ / "audit.csv");
        rows_ << std::setprecision(10)
              << "time,step,region,field,solver,iterations,seconds,checking,initial,final,true,"
                 "target,floor,cpu,clock,entry,symmetric,checking_cpu,cpu_clock\n";
    }
    rows_ << solve.time << ',' << solve.step << ',' << std::quoted(solve.region, '"', '"') << ','
          << std::quoted(solve.field, '"', '"') << ',' << solve.solver << ',' << solve.iterations;
    // Writing a row is charged to the next one.
    const double checking = residual.checking + writing_;
    for (const double value :
         {solve.seconds, checking, residual.initial, residual.final, residual.recomputed,
          residual.target, residual.floor, residual.cpuSeconds, start - loaded_})
        rows_ << ',' << value;
    rows_ << ',' << std::quoted(residual.entry, '"', '"') << ',' << residual.symmetric << ','
          << residual.checkingCpu << ',' << Stopwatch::cpuNow() << std::endl;
    writing_ = Stopwatch::now() - start;
    checking_ += residual.checking + writing_;
    add(solve);
}

void Ledger::writeShares() {
    written_ = Stopwatch::now();
    const fs::path run = learning_ ? latestRun(store_) : fs::path();
    if (run.empty()) return;
    std::ofstream file(run / "shares.json.new");
    file << std::setprecision(10) << R"({"format": 1, "seconds": )"
         << written_ - loaded_ - checking_ << R"(, "loopSeconds": )" << lastSolve_ - firstSolve_
         << R"(, "fields": [)";
    const char* separator = "";
    for (const auto& [key, seconds] : seconds_) {
        const auto& [region, field, ours] = key;
        file << std::exchange(separator, ", ") << R"({"region": )" << std::quoted(region)
             << R"(, "field": )" << std::quoted(field) << R"(, "switched": )" << std::boolalpha
             << ours << R"(, "seconds": )" << seconds << '}';
    }
    file << "]}\n";
    file.close();
    std::error_code ignored;
    if (file) fs::rename(run / "shares.json.new", run / "shares.json", ignored);
}

}  // namespace pcgbandit
