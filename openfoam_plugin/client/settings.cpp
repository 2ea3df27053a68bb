#include "settings.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>
#include <sstream>

namespace pcgbandit {
namespace {

std::string show(const Atom& atom) {
    std::ostringstream text;
    std::visit([&](const auto& value) { text << value; }, atom);
    return text.str().substr(0, 200);
}

// Ignores case.
std::size_t editDistance(const std::string& a, const std::string& b) {
    const auto lower = [](unsigned char c) { return std::tolower(c); };
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            const std::size_t replaced = diagonal + (lower(letter) != lower(b[j - 1]));
            diagonal = row[j];
            row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row.back();
}

}  // namespace

bool among(const std::string& word, const std::vector<std::string>& words) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

double numberIn(const Atom& atom, const std::string& key, double low, double high, bool whole) {
    double value = NAN;
    if (const auto* integer = std::get_if<long>(&atom)) value = double(*integer);
    if (const auto* real = std::get_if<double>(&atom)) value = *real;
    if (std::isfinite(value) && value >= low && value <= high &&
        (!whole || value == std::floor(value)))
        return value;
    throw Invalid("'" + key + "' is '" + show(atom) + "'. Give a " + (whole ? "whole " : "") +
                  "number from " + show(low) + " to " + show(high) + ".");
}

std::string wordIn(const Atom& atom, const std::string& key,
                   const std::vector<std::string>& words) {
    const auto* word = std::get_if<std::string>(&atom);
    if (word && among(*word, words)) return *word;
    std::string text = "Unknown " + key + " '" + show(atom) + "'." + suggestion(show(atom), words) +
                       " Choose from:";
    for (const std::string& choice : words) text += " " + choice;
    throw Invalid(text);
}

bool switchIn(const Atom& atom, const std::string& key) {
    if (const auto* flag = std::get_if<bool>(&atom)) return *flag;
    if (!std::holds_alternative<std::string>(atom)) return numberIn(atom, key, 0, 1, true) != 0;
    const std::string word = wordIn(atom, key, {"yes", "no", "on", "off", "true", "false", "none"});
    return word == "yes" || word == "on" || word == "true";
}

std::string suggestion(const std::string& word, const std::vector<std::string>& candidates) {
    const auto best =
        std::min_element(candidates.begin(), candidates.end(), [&](const auto& a, const auto& b) {
            return editDistance(word, a) < editDistance(word, b);
        });
    // One slip in a short word, and two in a longer one
    const bool near =
        best != candidates.end() && editDistance(word, *best) <= (best->size() > 4 ? 2u : 1u);
    return near ? " Did you mean '" + *best + "'?" : "";
}

}  // namespace pcgbandit
