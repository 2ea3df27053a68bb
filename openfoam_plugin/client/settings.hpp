// Keys with simple values: an arm's configuration, or the keywords of an fvSolution entry.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace pcgbandit {

using Atom = std::variant<bool, long, double, std::string>;
using Setting = std::variant<Atom, std::vector<Atom>>;
using Settings = std::map<std::string, Setting>;

// A setting or a message that makes no sense. The text names the cause and the next step.
struct Invalid : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The number in an atom. Throws Invalid for anything else, or outside the range.
double numberIn(const Atom& atom, const std::string& key, double low, double high, bool whole);

// The word in an atom. Throws Invalid, listing them, unless it is one of `words`.
std::string wordIn(const Atom& atom, const std::string& key, const std::vector<std::string>& words);

// Takes OpenFOAM's words for a switch too.
bool switchIn(const Atom& atom, const std::string& key);

bool among(const std::string& word, const std::vector<std::string>& words);

// " Did you mean 'x'?" if a candidate is only a typing slip away, and else nothing
std::string suggestion(const std::string& word, const std::vector<std::string>& candidates);

}  // namespace pcgbandit
