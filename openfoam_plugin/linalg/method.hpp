// A method is a preconditioner's type with a value for each of its options. docs/protocol.md
// explains the keys.
#pragma once

#include <cmath>
#include <memory>
#include <string>
#include <string_view>

#include "preconditioner.hpp"

namespace pcgbandit {

struct Option {
    enum Kind { real, whole, flag, word };
    static constexpr double unset = NAN;

    std::string key;
    Kind kind;
    double fallback = unset;  // for a word, its place in `words`
    double low = 0, high = 1;
    std::vector<std::string> words = {};
    // Methods that agree in all such options share one set-up.
    bool shapesSetUp = true;
    bool required = false;
};

inline Option atRunTime(Option option) { return option.shapesSetUp = false, option; }

// How many earlier corrections the first guess is projected on
inline Option historyOption() { return atRunTime({"history", Option::whole, 0, 0, 16}); }
// A set-up is rebuilt when its age has cost this many builds.
inline Option reuseOption() { return atRunTime({"reuse", Option::real, 1, 0, 1e6}); }

class Method;
class LevelMatrix;
class MeshContext;
class InnerSolver;

struct MethodType {
    enum Trait : unsigned {
        // A SinglePreconditioner, on the single-precision copy of the matrix
        single = 1,
        // Its set-up spans the ranks and the foreign interfaces.
        global = 2,
        // It needs few iterations on any mesh, so many of them without progress are a stall.
        scalable = 4,
        // It starts MPI, which is not done to a serial run unasked.
        startsMpi = 8,
        // It also takes asymmetric matrices.
        asymmetric = 16,
        // An iteration does what one of a stock smoother does.
        smoother = 32,
        // It may be indefinite, so in double precision BiCGStab takes the place of CG.
        indefinite = 64,
    };

    std::string name;
    unsigned traits;
    std::vector<Option> options;
    // `fine` is null unless the method is `single`.
    std::unique_ptr<Preconditioner> (*make)(const Method&, Communicator&, LevelMatrix* fine);
    // Instead, for a method that has no set-up and runs its own loop on the mesh's SweepMatrix
    std::unique_ptr<InnerSolver> (*iterate)(const Method&, MeshContext&) = nullptr;

    bool is(Trait trait) const { return traits & trait; }
};

// Plain data, which the master rank can broadcast.
class Method {
public:
    Method() = default;
    // With every option at its default
    explicit Method(const MethodType& type);

    // 0 for an option that the type does not have
    double operator[](std::string_view key) const;
    // Empty for an option that is absent or unset
    std::string_view word(std::string_view key) const;
    // These throw std::out_of_range for a key or a word that the type does not have.
    Method& set(std::string_view key, double value);
    Method& set(std::string_view key, std::string_view word);

    bool sharesSetUpWith(const Method& other) const;
    // Equal for methods that converge alike on one set-up
    std::uint32_t variant() const;

    const MethodType* type = nullptr;

private:
    static constexpr std::size_t maxOptions = 16;
    std::size_t placeOf(std::string_view key) const;

    double values_[maxOptions] = {};
};

}  // namespace pcgbandit
