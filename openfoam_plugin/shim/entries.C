#include "entries.H"

#include "OSspecific.H"

#include "gamg.H"

using namespace Foam;

namespace pcgbandit {
namespace {

// One value, (a b c) or 3(a b c)
Entry::Value valueOf(const tokenList& tokens) {
    const label open = tokens.size() > 2 && tokens[0].isLabel();
    const bool list =
        tokens.size() > 1 && tokens[open] == token::BEGIN_LIST && tokens.last() == token::END_LIST;
    if (!list && tokens.size() != 1) return {};
    std::vector<Atom> atoms;
    for (label i = list ? open + 1 : 0; i < tokens.size() - list; ++i) {
        const token& t = tokens[i];
        if (!t.isNumber() && !(t.*isText)()) return {};
        atoms.push_back(t.isLabel()    ? Atom(long(t.labelToken()))
                        : t.isNumber() ? Atom(double(t.number()))
                                       : Atom(std::string((t.*textOf)())));
    }
    return list ? Setting(atoms) : Setting(atoms[0]);
}

template <class Base>
std::vector<std::string> registeredNames() {
    wordHashSet names(Base::symMatrixConstructorTablePtr_->toc());
    names.insert(Base::asymMatrixConstructorTablePtr_->toc());
    names.erase("PCGBandit");
    const wordList sorted = names.sortedToc();
    return {sorted.begin(), sorted.end()};
}

}  // namespace

Entry plainEntry(const dictionary& dict) {
    Entry plain;
    for (const entry& e : dict) {
        plain.items.emplace_back(e.keyword(), e.isDict()
                                                  ? std::make_shared<Entry>(plainEntry(e.dict()))
                                                  : valueOf(e.stream()));
    }
    return plain;
}

Vocabulary vocabulary() {
    return {registeredNames<lduMatrix::solver>(), registeredNames<lduMatrix::preconditioner>(),
            [](const std::string& text) -> std::string {
                const string folder = string(text).expand();
                return folder[0] == '/' ? std::string(folder) : getEnv("FOAM_CASE") + "/" + folder;
            }};
}

bool sameEntries(const dictionary& a, const dictionary& b) {
    return a.size() == b.size() &&
           std::equal(a.begin(), a.end(), b.begin(), [](const entry& x, const entry& y) {
               if (x.keyword() != y.keyword() || x.isDict() != y.isDict()) return false;
               if (x.isDict()) return sameEntries(x.dict(), y.dict());
               const tokenList &first = x.stream(), &second = y.stream();
               return std::equal(first.begin(), first.end(), second.begin(), second.end(),
                                 [](const token& s, const token& t) {
                                     return s.isCompound() ? t.isCompound() : s == t;
                                 });
           });
}

std::string solverName(const dictionary& dict) {
    const word solver(dict.lookup("solver"));
    const bool krylov =
        solver != "GAMG" && solver != "smoothSolver" && dict.found("preconditioner");
    return krylov ? solver + "+" + lduMatrix::preconditioner::getName(dict) : std::string(solver);
}

dictionary ownEntry(const lduMatrix::solver& host, const dictionary& dict, bool symmetric,
                    word solver) {
    // It outlives the dictionaries around the entry, where GAMG also seeks this one key.
    dictionary own(dictionary::null, dict);
    if (const entry* e = entryIn(dict, "coarsestLevelCorr", true)) own.set(*e);

    const entry* e = entryIn(own, "preconditioner");
    const bool named = e && !e->isDict() && e->stream().size() && (e->stream()[0].*isText)();
    const bool krylov =
        named ? among((e->stream()[0].*textOf)(), registeredNames<lduMatrix::preconditioner>())
              : e && e->isDict();
    if (solver.empty() && !krylov && entryIn(own, "smoother")) {
        if (own.found("nSweeps") ||
            (!symmetric && lduMatrix::smoother::getName(own) == "symGaussSeidel")) {
            solver = "smoothSolver";
        } else if (mayHaveBeenGamg(host, own)) {
            solver = "GAMG";
        }
    }
    own.set("solver", !solver.empty() ? solver : word(symmetric ? "PCG" : "PBiCGStab"));

    const bool here = host.matrix().symmetric();
    const word name = krylov ? lduMatrix::preconditioner::getName(own) : word::null;
    if (!krylov || name.find(here ? "DILU" : "DIC") != name.npos)
        own.set("preconditioner", word(here ? "DIC" : "DILU"));
    return own;
}

dictionary stockEntry(const Method& method, const dictionary& user) {
    dictionary entry, options;
    for (const char* key : {"tolerance", "relTol", "minIter", "maxIter", "norm", "log"}) {
        if (const auto* e = entryIn(user, key)) entry.add(*e);
    }
    options.add("smoother", word("GaussSeidel"));
    for (const Option& option : method.type->options) {
        const double value = method[option.key];
        if (std::isnan(value) || option.kind == Option::real) continue;
        // A caching of OpenFOAM's own would delete the agglomeration under AgglomerationScope.
        const word key = option.key == "cacheAgglomeration" ? "keepAgglomeration" : option.key;
        option.kind == Option::word ? options.set(key, word(std::string(method.word(key))))
                                    : options.set(key, label(value));
    }
    entry.add("solver", options.lookupOrDefault<word>("solver", "PCG"));
    if (options.found("preconditioner")) {
        entry.add("preconditioner", options);
    } else {
        entry.merge(options);
    }
    return entry;
}

}  // namespace pcgbandit
