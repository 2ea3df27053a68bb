#include "catalogue.hpp"

#include <algorithm>

#include "wire.hpp"

namespace pcgbandit::catalogue {
namespace {

using wire::Node;

const Node& table() {
    static const unsigned char bytes[] = {
#include "generated/table.inc"
    };
    static const Node node = Node::unpack({reinterpret_cast<const char*>(bytes), sizeof bytes});
    return node;
}

std::vector<std::string> keysOf(const Node& map) {
    std::vector<std::string> keys;
    for (const auto& item : map.items()) keys.push_back(item.first);
    return keys;
}

std::vector<std::string> wordsOf(const Node& list) {
    std::vector<std::string> words;
    for (const Node& word : list.list()) words.push_back(word.text());
    return words;
}

Atom checkedAtom(const std::string& key, const Node& rule, const Atom& atom) {
    const std::string kind = rule["kind"].text();
    if (kind == "switch") return switchIn(atom, key);
    if (const auto words = rule.find("words")) return wordIn(atom, key, wordsOf(*words));
    const auto bound = [&](const char* name, double otherwise) {
        const auto limit = rule.find(name);
        return limit ? limit->number(-1e300, 1e300) : otherwise;
    };
    const double value =
        numberIn(atom, key, bound("min", -1e9), bound("max", 1e9), kind == "integer");
    return kind == "integer" ? Atom(long(value)) : atom;
}

}  // namespace

Arm arm(const Atom& name) {
    const std::string known = wordIn(name, "arm", keysOf(table()["arms"]));
    return Arm(known, table()["arms"][known].settings());
}

Arm builtIn(const std::string& use) { return arm(table()["builtin"][use].atom()); }

Arm builtIn(bool symmetric, bool ownIsSmoother, double dominance) {
    // Above this, sweeps gain a decade in less time than a multigrid cycle takes.
    constexpr double dominant = 0.2;
    if (symmetric && dominance < dominant) return builtIn("symmetric");
    // Below this, errors spread over dozens of cells, as in a pressure equation.
    constexpr double elliptic = 0.01;
    return builtIn(ownIsSmoother ? "asymmetric" : dominance < elliptic ? "elliptic" : "dominant");
}

bool isKeyword(const std::string& key) { return table()["keywords"].find(key).has_value(); }

bool selectsPublishedArms(const std::string& key) {
    return table()["keywords"][key].find("published").has_value();
}

Setting checked(const std::string& key, const Setting& setting) {
    const Node rule = table()["keywords"][key];
    const std::string kind = rule["kind"].text();
    if (kind == "special") return setting;
    if (const Atom* atom = std::get_if<Atom>(&setting)) {
        return kind == "tune" ? Atom(switchIn(*atom, key)) : checkedAtom(key, rule, *atom);
    }
    std::vector<Atom> list = std::get<std::vector<Atom>>(setting);
    if (kind != "tune") throw Invalid("'" + key + "' is a list. Give one value.");
    if (list.empty()) throw Invalid("'" + key + "' is an empty list. Give values, or 'no'.");
    for (Atom& atom : list) atom = checkedAtom(key, rule, atom);
    return list;
}

const std::vector<std::string>& knownKeys() {
    static const std::vector<std::string> known = [] {
        std::vector<std::string> keys = wordsOf(table()["formerKeys"]);
        for (const std::string& keyword : keysOf(table()["keywords"])) keys.push_back(keyword);
        return keys;
    }();
    return known;
}

}  // namespace pcgbandit::catalogue
