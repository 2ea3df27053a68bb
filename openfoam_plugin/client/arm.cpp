#include "arm.hpp"

#include <algorithm>

#include "linalg/registry.hpp"

namespace pcgbandit {
namespace {

Option wordOption(const char* key, std::vector<std::string> words, bool required = false) {
    return {key, Option::word, Option::unset, 0, 0, std::move(words), true, required};
}

Option countOption(const char* key, double low, double high) {
    return {key, Option::whole, Option::unset, low, high};
}

MethodType hostMethod(const char* name, Option own, bool preconditionerRequired) {
    return {
        name,
        0,
        {std::move(own),
         wordOption("preconditioner", {"DIC", "FDIC", "DILU", "diagonal", "GAMG"},
                    preconditionerRequired),
         wordOption("smoother", {"GaussSeidel", "symGaussSeidel", "DIC", "DICGaussSeidel", "DILU",
                                 "DILUGaussSeidel", "ICTC", "ICTCGaussSeidel", "SOR", "DICSOR"}),
         {"droptol", Option::real, 1e-3, 0, 1e6},
         {"omega", Option::real, 1, 0.1, 1.99},
         wordOption("agglomerator", {"faceAreaPair", "algebraicPair"}),
         countOption("nCellsInCoarsestLevel", 1, 1e6),
         countOption("mergeLevels", 1, 10),
         {"directSolveCoarsest", Option::flag},
         countOption("nPreSweeps", 0, 20),
         countOption("nPostSweeps", 0, 20),
         countOption("nFinestSweeps", 0, 20),
         countOption("nVcycles", 1, 20),
         {"cacheAgglomeration", Option::flag, 1}},
        nullptr};
}

const Atom& atomAt(const Settings& config, const std::string& key) {
    if (const Atom* atom = std::get_if<Atom>(&config.at(key))) return *atom;
    throw Invalid("'" + key + "' is a list. Give one value.");
}

const MethodType& typeOf(const Settings& config) {
    if (!config.count("method"))
        throw Invalid("The arm has no 'method'. Add one, such as 'method amg;'.");
    std::vector<std::string> names;
    for (const MethodType* type : methodTypes()) names.push_back(type->name);
    const std::string name = wordIn(atomAt(config, "method"), "method", names);
    return *methodTypes()[std::find(names.begin(), names.end(), name) - names.begin()];
}

}  // namespace

const MethodType& ownMethod() {
    static const MethodType type{"own", 0, {}, nullptr};
    return type;
}

const MethodType& stockMethod() {
    static const MethodType type = hostMethod(
        "stock", wordOption("solver", {"PCG", "PBiCGStab", "PBiCG", "smoothSolver", "GAMG"}, true),
        false);
    return type;
}

const MethodType& foamMethod() {
    static const MethodType type = hostMethod("foam", historyOption(), true);
    return type;
}

const std::vector<const MethodType*>& methodTypes() {
    static const auto types = [] {
        std::vector<const MethodType*> all = {&ownMethod(), &stockMethod(), &foamMethod()};
        all.insert(all.end(), registry().begin(), registry().end());
        return all;
    }();
    return types;
}

std::vector<std::string> availableMethods() {
    std::vector<std::string> names = {ownMethod().name, stockMethod().name, foamMethod().name};
    for (const MethodType* type : registry()) {
        if (type->make || type->iterate) names.push_back(type->name);
    }
    return names;
}

Arm::Arm(std::string armName, Settings settings)
    : name(std::move(armName)), config(std::move(settings)), method(typeOf(config)) {
    const MethodType& type = *method.type;
    std::vector<std::string> keys = {"method"};
    for (const Option& option : type.options) keys.push_back(option.key);
    for (const auto& item : config) wordIn(item.first, "key of method " + type.name, keys);

    for (const Option& option : type.options) {
        const std::string& key = option.key;
        if (!config.count(key)) {
            if (!option.required) continue;
            throw Invalid("'method " + type.name + "' needs a '" + key + "'. Add one.");
        }
        const Atom& atom = atomAt(config, key);
        if (option.kind == Option::word) {
            method.set(key, wordIn(atom, key, option.words));
        } else if (option.kind == Option::flag) {
            method.set(key, switchIn(atom, key));
        } else {
            method.set(key,
                       numberIn(atom, key, option.low, option.high, option.kind == Option::whole));
        }
    }
}

}  // namespace pcgbandit
