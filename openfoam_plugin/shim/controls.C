#include "controls.H"

#include "lduMatrix.H"

#include "client/catalogue.hpp"

using namespace Foam;

namespace pcgbandit {
namespace {

Atom atomOf(const token& t, const std::string& key) {
    if (t.isLabel()) return long(t.labelToken());
    if (t.isNumber()) return double(t.number());
    if (t.isStringType()) return std::string(t.stringToken());
    throw Invalid("'" + key +
                  "' has a value that is neither a word nor a number. Check for a missing ';'.");
}

// One value, (a b c) or 3(a b c)
Setting settingOf(const entry& e) {
    const std::string& key = e.keyword();
    if (e.isDict()) throw Invalid("'" + key + "' is a dictionary. Give a value.");
    const tokenList& tokens = e.stream();
    if (tokens.size() == 1) return atomOf(tokens[0], key);
    const label open = tokens.size() > 2 && tokens[0].isLabel();
    if (tokens.size() < 2 || !tokens[open].isPunctuation(token::BEGIN_LIST) ||
        !tokens.back().isPunctuation(token::END_LIST)) {
        throw Invalid("'" + key +
                      "' needs one value or a list in brackets. Check for a missing ';'.");
    }
    std::vector<Atom> list;
    for (label i = open + 1; i + 1 < tokens.size(); ++i) list.push_back(atomOf(tokens[i], key));
    return list;
}

Atom atomOf(const entry& e) {
    const Setting setting = settingOf(e);
    if (const Atom* atom = std::get_if<Atom>(&setting)) return *atom;
    throw Invalid("'" + e.keyword() + "' is a list. Give one value.");
}

template <class Table>
void addNames(const Table* table, std::vector<std::string>& names) {
    for (const word& name : table->sortedToc()) {
        if (std::find(names.begin(), names.end(), name) == names.end() && name != "PCGBandit")
            names.push_back(name);
    }
}

template <class Base>
std::vector<std::string> registeredNames() {
    std::vector<std::string> names;
    addNames(Base::symMatrixConstructorTablePtr_, names);
    addNames(Base::asymMatrixConstructorTablePtr_, names);
    return names;
}

Arm armOf(const entry& e) {
    if (!e.isDict()) return catalogue::arm(atomOf(e));
    Settings config;
    for (const entry& item : e.dict()) config[item.keyword()] = atomOf(item);
    Arm arm("custom", config);
    arm.name += "-" + methodNames()[int(arm.method.kind)];
    return arm;
}

Setting armsOf(const entry& e) {
    const Setting setting = settingOf(e);
    const auto* names = std::get_if<std::vector<Atom>>(&setting);
    if (!names) return Atom(wordIn(std::get<Atom>(setting), "arms", {"default", "paper"}));
    if (names->empty())
        throw Invalid("'arms' is an empty list. Name an arm, or write 'arms default;'.");
    for (const Atom& name : *names) catalogue::arm(name);
    return setting;
}

DumpRule dumpRuleOf(const entry& e) {
    DumpRule rule;
    const auto whole = [](const entry& item, double low) {
        return long(numberIn(atomOf(item), item.keyword(), low, 1e9, true));
    };
    if (!e.isDict()) {
        rule.count = whole(e, 0);
        return rule;
    }
    rule.count = 100;
    for (const entry& item : e.dict()) {
        const std::string key = wordIn(item.keyword(), "key of dump", {"start", "every", "count"});
        if (key == "start") rule.start = numberIn(atomOf(item), key, -1e300, 1e300, false);
        if (key == "every") rule.every = whole(item, 1);
        if (key == "count") rule.count = whole(item, 0);
    }
    return rule;
}

std::string caseFolderOf(const entry& e) {
    const Atom atom = atomOf(e);
    if (!std::holds_alternative<std::string>(atom))
        throw Invalid("'warmStart' needs a case's folder, in quotes.");
    string folder(std::get<std::string>(atom));
    folder.expand();
    return folder.starts_with('/') ? folder : string("<case>").expand() + "/" + folder;
}

}  // namespace

Controls::Controls(const dictionary& dict, bool symmetric) {
    info.symmetric = symmetric;
    info.entry = dict.dictName();
    for (const entry& e : dict) read(e);
    if (!info.pinned) chooseFirstArm();
}

void Controls::read(const entry& e) {
    const std::string& key = e.keyword();
    if (!catalogue::isKeyword(key)) {
        // A dictionary is some other solver's options.
        const std::string doubt = e.isDict() ? "" : catalogue::doubtAbout(key);
        if (!doubt.empty()) doubts.push_back(doubt);
    } else if (key == "arm") {
        info.first = armOf(e);
        info.pinned = explicitArms = true;
    } else if (key == "arms") {
        explicitArms |= info.controls.emplace(key, armsOf(e)).first->second.index() == 1;
    } else if (key == "dump") {
        dump = dumpRuleOf(e);
    } else if (key == "warmStart") {
        info.warmStart = caseFolderOf(e);
    } else if (key == "ownSolver") {
        ownSolver = wordIn(atomOf(e), key, registeredNames<lduMatrix::solver>());
    } else if (key == "preconditioner") {
        if (namesStockPreconditioner(e)) return;
        const Atom atom = atomOf(e);
        const auto* name = std::get_if<std::string>(&atom);
        if (!name) throw Invalid("'preconditioner' needs a word, such as DIC or separate.");
        std::vector<std::string> known = registeredNames<lduMatrix::preconditioner>();
        known.insert(known.end(), {"separate", "joint"});
        const std::string close = nearest(*name, known);
        if (close != *name && editDistance(close, *name) <= (close.size() > 4 ? 2u : 1u)) {
            doubts.push_back("'preconditioner " + *name +
                             "' names a group of fields that share a bandit. Did you mean '" +
                             close + "'?");
        }
        info.controls[key] = atom;
    } else {
        const Setting& value = info.controls[key] = catalogue::checked(key, settingOf(e));
        if (key == "deterministic") info.deterministic = std::get<bool>(std::get<Atom>(value));
        if (key == "static") info.waitsOnce = std::get<long>(std::get<Atom>(value)) >= 0;
        if (key == "backstop") backstop = std::get<long>(std::get<Atom>(value));
    }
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
    info.first = !info.symmetric ? catalogue::builtIn("asymmetric")
                 : explicitArms  ? catalogue::arm(std::get<std::vector<Atom>>(arms->second).front())
                                 : catalogue::builtIn(published ? "paper" : "symmetric");
}

bool namesStockPreconditioner(const entry& e) {
    if (e.isDict()) return true;
    const tokenList& tokens = e.stream();
    const std::vector<std::string> names = registeredNames<lduMatrix::preconditioner>();
    return tokens.size() && tokens[0].isStringType() &&
           std::find(names.begin(), names.end(), tokens[0].stringToken()) != names.end();
}

std::string solverName(const dictionary& dict) {
    const word solver = dict.get<word>("solver");
    const bool krylov =
        solver != "GAMG" && solver != "smoothSolver" && dict.found("preconditioner");
    return krylov ? solver + "+" + lduMatrix::preconditioner::getName(dict) : std::string(solver);
}

bool sameEntries(const dictionary& a, const dictionary& b) {
    return a.size() == b.size() &&
           std::equal(a.begin(), a.end(), b.begin(), [](const entry& x, const entry& y) {
               if (x.keyword() != y.keyword() || x.isDict() != y.isDict()) return false;
               if (x.isDict()) return sameEntries(x.dict(), y.dict());
               const tokenList &first = x.stream(), &second = y.stream();
               return first.size() == second.size() &&
                      std::equal(first.begin(), first.end(), second.begin(),
                                 [](const token& s, const token& t) {
                                     return s.isCompound() ? t.isCompound() : s == t;
                                 });
           });
}

}  // namespace pcgbandit
