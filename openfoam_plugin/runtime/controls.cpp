#include "controls.hpp"

#include <algorithm>

#include "client/catalogue.hpp"

namespace pcgbandit {
namespace {

using Value = Entry::Value;

constexpr long defaultDumps = 100;

const Entry* dictionaryIn(const Value& value) {
    const auto* entry = std::get_if<std::shared_ptr<Entry>>(&value);
    return entry ? entry->get() : nullptr;
}

const Setting& settingIn(const Value& value, const std::string& key) {
    if (const Setting* setting = std::get_if<Setting>(&value)) return *setting;
    if (dictionaryIn(value)) throw Invalid("'" + key + "' is a dictionary. Give a value.");
    throw Invalid(
        "'" + key +
        "' needs one word or number, or a list of them in brackets. Check for a missing ';'.");
}

const Atom& atomIn(const Value& value, const std::string& key) {
    if (const Atom* atom = std::get_if<Atom>(&settingIn(value, key))) return *atom;
    throw Invalid("'" + key + "' is a list. Give one value.");
}

std::string textIn(const Value& value, const std::string& key, const char* wanted) {
    if (const auto* text = std::get_if<std::string>(&atomIn(value, key))) return *text;
    throw Invalid("'" + key + "' needs " + wanted + ".");
}

Arm armIn(const Value& value) {
    const Entry* entry = dictionaryIn(value);
    if (!entry) return catalogue::arm(atomIn(value, "arm"));
    Settings config;
    for (const auto& [key, item] : entry->items) config[key] = atomIn(item, key);
    Arm arm("custom", config);
    arm.name += "-" + arm.method.type->name;
    return arm;
}

Setting armsIn(const Value& value) {
    const Setting setting = settingIn(value, "arms");
    const auto* names = std::get_if<std::vector<Atom>>(&setting);
    if (!names) return Atom(wordIn(std::get<Atom>(setting), "arms", {"default", "paper"}));
    if (names->empty())
        throw Invalid("'arms' is an empty list. Name an arm, or write 'arms default;'.");
    for (const Atom& name : *names) catalogue::arm(name);
    return setting;
}

DumpRule dumpRuleIn(const Value& value) {
    const auto whole = [](const Value& item, const std::string& key, double low) {
        return long(numberIn(atomIn(item, key), key, low, 1e9, true));
    };
    DumpRule rule;
    const Entry* entry = dictionaryIn(value);
    rule.count = entry ? defaultDumps : whole(value, "dump", 0);
    if (!entry) return rule;
    for (const auto& [key, item] : entry->items) {
        wordIn(key, "key of dump", {"start", "every", "count"});
        if (key == "start") rule.start = numberIn(atomIn(item, key), key, -1e300, 1e300, false);
        if (key == "every") rule.every = whole(item, key, 1);
        if (key == "count") rule.count = whole(item, key, 0);
    }
    return rule;
}

}  // namespace

std::string unknownKey(const std::string& key, const std::vector<std::string>& known) {
    return "Unknown key '" + key + "' is ignored." + suggestion(key, known);
}

Controls::Controls(const Entry& entry, bool symmetric, const Vocabulary& vocabulary) {
    info.symmetric = symmetric;
    for (const auto& [key, value] : entry.items) read(key, value, vocabulary);
    if (!info.pinned) chooseFirstArm();
}

void Controls::read(const std::string& key, const Value& value, const Vocabulary& vocabulary) {
    if (!catalogue::isKeyword(key)) {
        // A dictionary is some other solver's options.
        if (!dictionaryIn(value) && !among(key, catalogue::knownKeys()))
            warnings.push_back(unknownKey(key, catalogue::knownKeys()));
    } else if (key == "arm") {
        info.first = armIn(value);
        info.pinned = explicitArms = true;
    } else if (key == "arms") {
        explicitArms |=
            std::holds_alternative<std::vector<Atom>>(info.controls[key] = armsIn(value));
    } else if (key == "dump") {
        dump = dumpRuleIn(value);
    } else if (key == "warmStart") {
        info.warmStart = vocabulary.absolutePath(textIn(value, key, "a case's folder, in quotes"));
    } else if (key == "ownSolver") {
        ownSolver = wordIn(atomIn(value, key), key, vocabulary.solvers);
    } else if (key == "preconditioner") {
        if (!dictionaryIn(value)) readPreconditioner(value, vocabulary.preconditioners);
    } else {
        const Setting& setting = info.controls[key] =
            catalogue::checked(key, settingIn(value, key));
        if (key == "deterministic") info.deterministic = std::get<bool>(std::get<Atom>(setting));
        if (key == "static") info.waitsOnce = std::get<long>(std::get<Atom>(setting)) >= 0;
        if (key == "backstop") backstop = std::get<long>(std::get<Atom>(setting));
    }
}

// A word that is no stock preconditioner names a bandit, as in files for the published solver.
void Controls::readPreconditioner(const Value& value, std::vector<std::string> known) {
    const std::string name = textIn(value, "preconditioner", "a word, such as DIC or separate");
    if (among(name, known)) return;
    info.controls["preconditioner"] = Atom(name);
    known.insert(known.end(), {"separate", "joint"});
    const std::string advice = among(name, known) ? "" : suggestion(name, known);
    if (advice.empty()) return;
    warnings.push_back("'preconditioner " + name +
                       "' names a group of fields that share a bandit." + advice);
}

void Controls::chooseFirstArm() {
    const auto arms = info.controls.find("arms");
    const bool published =
        arms != info.controls.end()
            ? arms->second == Setting(Atom(std::string("paper")))
            : info.waitsOnce ||
                  std::any_of(info.controls.begin(), info.controls.end(), [](const auto& item) {
                      return catalogue::selectsPublishedArms(item.first);
                  });
    info.open = !published && !explicitArms;
    info.first = !info.symmetric ? (info.open ? catalogue::builtIn("asymmetric")
                                              : catalogue::arm(std::string("own")))
                 : explicitArms  ? catalogue::arm(std::get<std::vector<Atom>>(arms->second).front())
                                 : catalogue::builtIn(published ? "paper" : "symmetric");
}

}  // namespace pcgbandit
