#include "method.hpp"

#include <algorithm>
#include <stdexcept>

namespace pcgbandit {

Method::Method(const MethodType& methodType) : type(&methodType) {
    if (type->options.size() > maxOptions) throw std::length_error(type->name);
    for (const Option& option : type->options) set(option.key, option.fallback);
}

std::size_t Method::placeOf(std::string_view key) const {
    std::size_t place = 0;
    while (place < type->options.size() && type->options[place].key != key) ++place;
    return place;
}

double Method::operator[](std::string_view key) const {
    const std::size_t place = placeOf(key);
    return place < type->options.size() ? values_[place] : 0;
}

std::string_view Method::word(std::string_view key) const {
    const std::size_t place = placeOf(key);
    if (place == type->options.size() || std::isnan(values_[place])) return {};
    return type->options[place].words[std::size_t(values_[place])];
}

Method& Method::set(std::string_view key, double value) {
    if (placeOf(key) == type->options.size()) throw std::out_of_range(std::string(key));
    values_[placeOf(key)] = value;
    return *this;
}

Method& Method::set(std::string_view key, std::string_view word) {
    const std::vector<std::string>& words = type->options.at(placeOf(key)).words;
    const auto found = std::find(words.begin(), words.end(), word);
    if (found == words.end()) throw std::out_of_range(std::string(word));
    return set(key, double(found - words.begin()));
}

bool Method::sharesSetUpWith(const Method& other) const {
    if (type != other.type) return false;
    for (std::size_t i = 0; i < type->options.size(); ++i) {
        if (type->options[i].shapesSetUp && values_[i] != other.values_[i]) return false;
    }
    return true;
}

std::uint32_t Method::variant() const {
    std::uint32_t hash = 0;
    for (std::size_t i = 0; i < type->options.size(); ++i) {
        if (!type->options[i].shapesSetUp && type->options[i].key != "reuse")
            hash = 31 * hash + std::uint32_t(std::hash<double>()(values_[i]));
    }
    return hash;
}

}  // namespace pcgbandit
