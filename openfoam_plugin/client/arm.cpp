#include "arm.hpp"

#include <algorithm>
#include <functional>

namespace pcgbandit {
namespace {

using Reader = std::function<void(Method&, const std::string&, const Atom&)>;

template <class T>
Reader number(T Method::* member, double low, double high) {
    return [=](Method& m, const std::string& key, const Atom& atom) {
        m.*member = T(numberIn(atom, key, low, high, std::is_integral_v<T>));
    };
}

Reader word(Word Method::* member, const std::vector<std::string>& words) {
    return [=](Method& m, const std::string& key, const Atom& atom) {
        const std::string text = wordIn(atom, key, words);
        (m.*member)[text.copy(m.*member, sizeof(Word) - 1)] = 0;
    };
}

Reader flag(int Method::* member) {
    return [=](Method& m, const std::string& key, const Atom& atom) {
        m.*member = switchIn(atom, key);
    };
}

void readKind(Method& m, const std::string& key, const Atom& atom) {
    const auto& names = methodNames();
    m.kind = Kind(std::find(names.begin(), names.end(), wordIn(atom, key, names)) - names.begin());
}

const std::map<std::string, Reader>& readers() {
    static const std::map<std::string, Reader> table = {
        {"method", readKind},
        {"history", number(&Method::history, 0, 16)},
        {"reuse", number(&Method::reuse, 0, 1e6)},
        {"droptol", number(&Method::droptol, 0, 1e6)},
        {"strength", number(&Method::strength, 0, 0.99)},
        {"prolongator", word(&Method::prolongator, {"smoothed", "plain"})},
        {"pre", number(&Method::pre, 0, 6)},
        {"post", number(&Method::post, 1, 6)},
        {"visits", number(&Method::visits, 1, 2)},
        {"solver", word(&Method::solver, {"PCG", "PBiCGStab", "PBiCG", "smoothSolver", "GAMG"})},
        {"preconditioner",
         word(&Method::preconditioner, {"DIC", "FDIC", "DILU", "diagonal", "GAMG"})},
        {"smoother", word(&Method::smoother, {"GaussSeidel", "symGaussSeidel", "DIC",
                                              "DICGaussSeidel", "DILU", "DILUGaussSeidel"})},
        {"agglomerator", word(&Method::agglomerator, {"faceAreaPair", "algebraicPair"})},
        {"nCellsInCoarsestLevel", number(&Method::nCellsInCoarsestLevel, 1, 1e6)},
        {"mergeLevels", number(&Method::mergeLevels, 1, 10)},
        {"directSolveCoarsest", flag(&Method::directSolveCoarsest)},
        {"nPreSweeps", number(&Method::nPreSweeps, 0, 20)},
        {"nPostSweeps", number(&Method::nPostSweeps, 0, 20)},
        {"nFinestSweeps", number(&Method::nFinestSweeps, 0, 20)},
        {"nVcycles", number(&Method::nVcycles, 1, 20)},
        {"cacheAgglomeration", flag(&Method::cacheAgglomeration)},
    };
    return table;
}

}  // namespace

const std::vector<std::string>& methodNames() {
    static const std::vector<std::string> names = {"own",      "stock", "foam",     "ict",
                                                   "cholesky", "amg",   "boomeramg"};
    return names;
}

Arm::Arm(std::string armName, Settings settings)
    : name(std::move(armName)), config(std::move(settings)) {
    if (!config.count("method"))
        throw Invalid("The arm has no 'method'. Add one, such as 'method amg;'.");
    std::vector<std::string> keys;
    for (const auto& reader : readers()) keys.push_back(reader.first);
    for (const auto& [key, setting] : config) {
        const Reader& read = readers().at(wordIn(key, "key of an arm", keys));
        const Atom* atom = std::get_if<Atom>(&setting);
        if (!atom) throw Invalid("'" + key + "' is a list. Give one value.");
        read(method, key, *atom);
    }
    if (method.kind == Kind::stock && !*method.solver)
        throw Invalid("'method stock' needs a 'solver'. Add one.");
    if (method.kind == Kind::foam && !*method.preconditioner)
        throw Invalid("'method foam' needs a 'preconditioner'. Add one.");
}

}  // namespace pcgbandit
