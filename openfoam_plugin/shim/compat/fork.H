// The shim is written for the newest openfoam.com. This folder makes up for what other releases
// lack, and no other code asks which one it is built for.
#pragma once

#include <utility>

#include "Pstream.H"
#include "PstreamReduceOps.H"
#include "lduMatrix.H"
#include "objectRegistry.H"

#include "linalg/parallel/collectives.hpp"

#ifdef OPENFOAM  // which only openfoam.com defines
#include "openfoam_com.H"
#else
#include "openfoam_org.H"
#endif

namespace pcgbandit {

template <class To, class From>
const To* as(const From& object) {
    return dynamic_cast<const To*>(&object);
}

// The one that is registered under its type's name, if any
template <class T>
T* onRegistry(const Foam::objectRegistry& db) {
    return db.foundObject<T>(T::typeName) ? &db.lookupObjectRef<T>(T::typeName) : nullptr;
}

}  // namespace pcgbandit
