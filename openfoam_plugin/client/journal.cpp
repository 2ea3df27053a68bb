#include "journal.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "linalg/meter.hpp"

namespace pcgbandit {
namespace {

namespace fs = std::filesystem;
using wire::Packed;

constexpr int runFormat = 2;

// Past `wholeEvents` bytes, news is spaced so that the file gains about `eventGrowth` bytes
// whenever the solves grow by a factor of e.
constexpr long wholeEvents = 4'000'000;
constexpr double eventGrowth = 500'000;

// A flush costs as much as a tiny solve, and an old run is watched less closely than a new one. So
// the seconds between two are a share of the run's age, within bounds.
constexpr double flushShare = 0.2, soonestFlush = 0.2, latestFlush = 2;
constexpr double slowSolve = 1e-3;  // seconds, beside which a look at the clock costs nothing

// OpenFOAM loads the library before it reads the mesh, so this is near the run's start.
const double loaded = wallSeconds();

// Makes the next run's folder. Two jobs in one case get one each.
fs::path newRunFolder(const fs::path& folder, std::error_code& error) {
    fs::create_directories(folder, error);
    if (error) return folder;
    int number = 0;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
        const std::string name = entry->path().filename();
        if (name.rfind("run-", 0) == 0)
            number = std::max(number, std::atoi(name.substr(4, 8).c_str()));
    }
    for (;;) {
        char name[32];
        std::snprintf(name, sizeof name, "run-%04d", ++number);
        if (fs::create_directory(folder / name, error) || error) return folder / name;
    }
}

}  // namespace

Journal::Journal(std::string folder, const wire::Items& header, Speaker warn)
    : folder_(std::move(folder)), warn_(std::move(warn)), opened_(wallSeconds()) {
    std::error_code error;
    run_ = newRunFolder(folder_, error);
    errno = error.value();
    wire::Items first = {{"format", runFormat}};
    first.insert(first.end(), header.begin(), header.end());
    const std::uint32_t layout[] = {runFormat, sizeof(SolveRecord)};
    writing_ =
        !error && writeWhole(run_ + "/events.msgpack", Packed::map(first).bytes()) &&
        writeWhole(run_ + "/solves.bin",
                   "PCGBSOLV" + std::string(reinterpret_cast<const char*>(layout), sizeof layout));
    if (!writing_) fail();
}

void Journal::add(const SolveRecord& record) {
    if (sampler_.keeps(record)) {
        solves_.append(reinterpret_cast<const char*>(&record), sizeof record);
        ++stored_;
    }
    time_ = record.time;
    const bool newStep = std::exchange(step_, record.step) != record.step;
    if ((newStep || record.seconds > slowSolve) && wallSeconds() > flushAt_) flush();
}

std::string Journal::stamped(wire::Items event) const {
    event.emplace_back("time", time_);
    event.emplace_back("solves", stored_);
    event.emplace_back("wall", wallSeconds() - loaded);
    if (sampler_.seen() > stored_) event.emplace_back("omitted", sampler_.seen() - stored_);
    return Packed::map(event).bytes();
}

void Journal::add(double time, wire::Items event) {
    time_ = time;
    const std::string bytes = stamped(std::move(event));
    events_ += bytes;
    eventBytes_ += long(bytes.size());
    seenAtEvent_ = sampler_.seen();
}

wire::Items Journal::heldBack() const {
    wire::Items event;
    for (const auto& [key, named] : news_) {
        std::vector<Packed> list;
        for (const auto& item : named) list.push_back(item.second);
        event.emplace_back(key,
                           key == "configs" ? Packed::map({named.begin(), named.end()}) : list);
    }
    return event;
}

void Journal::update(double time, const std::map<std::string, wire::Items>& news) {
    for (const auto& [key, items] : news) {
        for (const auto& [name, item] : items) news_[key].insert_or_assign(name, item);
    }
    if (sampler_.seen() < newsDue_) return;
    const long before = eventBytes_;
    add(time, heldBack());
    news_.clear();
    if (eventBytes_ > wholeEvents)
        newsDue_ =
            1 + long(double(sampler_.seen()) * (1 + double(eventBytes_ - before) / eventGrowth));
}

void Journal::flush() {
    if (seenAtEvent_ != sampler_.seen()) update(time_, {});  // for the clock
    // Events first, so that no record on the disk has an id that is not declared there. After a
    // failure, more bytes would be misread.
    if (writing_) {
        writing_ =
            append(run_ + "/events.msgpack", events_) && append(run_ + "/solves.bin", solves_);
        if (writing_ && (newsDue_ || sampler_.seen() > stored_)) {
            wire::Items latest = heldBack();
            const std::vector<Sampler::Sums> sums = sampler_.leftOut();
            latest.emplace_back("format", runFormat);
            latest.emplace_back("sums", Packed::binary(sums.data(), sums.size() * sizeof sums[0]));
            writing_ = writeWhole(run_ + "/latest.msgpack", stamped(std::move(latest)));
        }
        if (!writing_) fail();
    }
    events_.clear();
    solves_.clear();
    const double now = wallSeconds();
    flushAt_ = now + std::clamp(flushShare * (now - opened_), soonestFlush, latestFlush);
}

void Journal::close(double time) {
    wire::Items last = heldBack();
    news_.clear();
    last.emplace_back("end", true);
    add(time, std::move(last));
    flush();
}

void Journal::save(const SavedState& state) {
    if (!state.write(folder_)) fail();
}

void Journal::setStateAside(const std::string& cause) {
    const std::string aside = SavedState::setAside(folder_);
    warn_("The saved state does not open: " + cause + ". " +
          (aside.empty() ? "" : "It is set aside as " + aside + ". ") + "Learning starts afresh.");
}

void Journal::fail() {
    if (std::exchange(warned_, true)) return;
    warn_("Cannot write under " + folder_ + ": " + std::strerror(errno) +
          ". The run goes on, but its records will be incomplete. Free some space or allow writing "
          "there.");
}

}  // namespace pcgbandit
