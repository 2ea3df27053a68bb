#include "registry.hpp"

#include <stdexcept>

// The type that `describe`, a function in the method's own file, returns
#define METHOD(describe)                           \
    [] {                                           \
        extern MethodType describe();              \
        static const MethodType type = describe(); \
        return &type;                              \
    }()

namespace pcgbandit {

const std::vector<const MethodType*>& registry() {
    static const std::vector<const MethodType*> types = {
        METHOD(incompleteCholeskyMethod), METHOD(choleskyMethod), METHOD(multigridMethod),
        METHOD(boomerAmgMethod),          METHOD(sorMethod),      METHOD(sweepsMethod),
        METHOD(biCgStabMethod),

    };
    return types;
}

Method methodNamed(std::string_view name) {
    for (const MethodType* type : registry()) {
        if (type->name == name) return Method(*type);
    }
    throw std::out_of_range(std::string(name));
}

}  // namespace pcgbandit
