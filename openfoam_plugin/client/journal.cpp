#include "journal.hpp"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <utility>

#include "linalg/meter.hpp"

namespace pcgbandit {
namespace {

namespace fs = std::filesystem;
using wire::Packed;

const std::string stateName = "state.msgpack";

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

bool writeWhole(const std::string& path, const std::string& bytes) {
    const std::string draft = path + ".part" + std::to_string(getpid());
    std::error_code error;
    fs::create_directories(fs::path(path).parent_path(), error);
    std::ofstream file(draft, std::ios::binary);
    file << bytes;
    file.close();
    if (file && std::rename(draft.c_str(), path.c_str()) == 0) return true;
    const int cause = errno;
    fs::remove(draft, error);
    errno = cause;
    return false;
}

SavedState SavedState::read(const std::string& folder) {
    SavedState state;
    const fs::path path = fs::path(folder) / stateName;
    std::ifstream file(path, std::ios::binary);
    if (!file) return state;
    std::error_code error;
    std::string bytes(std::min<std::uintmax_t>(fs::file_size(path, error), wire::maxMessage + 1),
                      0);
    file.read(bytes.data(), std::streamsize(bytes.size()));
    const wire::Node root = wire::Node::unpack(bytes);
    if (root["format"].integer(0, 1 << 30) != wire::formatVersion)
        throw Invalid("it is of another format version");
    for (const auto& [key, choice] : root["choices"].items()) {
        state.choices.try_emplace(key, choice["name"].text(), choice["config"].settings());
    }
    state.learner = root["learner"].binary();
    return state;
}

Journal::Journal(std::string folder, const wire::Items& header, Speaker warn)
    : folder_(std::move(folder)), warn_(std::move(warn)), opened_(wallSeconds()) {
    std::error_code error;
    const fs::path run = newRunFolder(folder_, error);
    if (error) {
        errno = error.value();
        fail();
    }
    const std::uint32_t layout[] = {wire::formatVersion, sizeof(SolveRecord)};
    events_.open(run / "events.msgpack", std::ios::binary);
    events_ << Packed::map(header).bytes();
    solves_.open(run / "solves.bin", std::ios::binary);
    solves_.write("PCGBSOLV", 8).write(reinterpret_cast<const char*>(layout), sizeof layout);
    flush();
    flushAt_ = 0;
}

void Journal::add(const SolveRecord& record) {
    const bool newStep = unwritten_.empty() || unwritten_.back().step != record.step;
    unwritten_.push_back(record);
    ++count_;
    if ((newStep || record.seconds > 1e-3) && wallSeconds() > flushAt_) flush();
}

void Journal::add(double time, wire::Items event) {
    event.emplace_back("time", time);
    event.emplace_back("solves", count_);
    events_ << Packed::map(event).bytes();
}

// Events first, so that no record on the disk has an id that is not declared there.
void Journal::flush() {
    if (events_.flush()) {
        solves_.write(reinterpret_cast<const char*>(unwritten_.data()),
                      std::streamsize(unwritten_.size() * sizeof(SolveRecord)));
    }
    if (!events_ || !solves_.flush()) fail();
    unwritten_.clear();
    // A flush costs as much as a tiny solve, and an old run is watched less closely than a new one.
    const double now = wallSeconds();
    flushAt_ = now + std::clamp((now - opened_) / 5, 0.2, 2.0);
}

void Journal::save(const SavedState& state) {
    wire::Items choices;
    for (const auto& [key, arm] : state.choices) {
        choices.emplace_back(key, Packed::map({{"name", arm.name}, {"config", arm.config}}));
    }
    const Packed packed =
        Packed::map({{"format", wire::formatVersion},
                     {"choices", Packed::map(choices)},
                     {"learner", Packed::binary(state.learner.data(), state.learner.size())}});
    if (!writeWhole(folder_ + "/" + stateName, packed.bytes())) fail();
}

void Journal::setStateAside(const std::string& cause) {
    const fs::path folder = folder_;
    std::error_code error;
    fs::path aside;
    int number = 0;
    do {
        aside = folder / ("state.damaged-" + std::to_string(++number) + ".msgpack");
    } while (fs::exists(aside, error));
    fs::rename(folder / stateName, aside, error);
    warn_("The saved state does not open: " + cause + ". " +
          (error ? "" : "It is set aside as " + aside.string() + ". ") + "Learning starts afresh.");
}

void Journal::fail() {
    if (std::exchange(warned_, true)) return;
    warn_("Cannot write under " + folder_ + ": " + std::strerror(errno) +
          ". The run goes on, but its records will be incomplete. Free some space or allow writing "
          "there.");
}

}  // namespace pcgbandit
