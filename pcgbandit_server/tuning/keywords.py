"""The keys of a PCGBandit entry in fvSolution (docs/keywords.md), as the plugin checks them."""

from typing import Any

from ..bandits.algorithms import ALGORITHMS
from .published_arms import (
    ARM_KEYWORDS,
    GAMG_GRIDS,
    ICT_SMOOTHERS,
    LOG_DROPTOLS,
    OMEGAS,
    SMOOTHERS,
    SOR_SMOOTHERS,
)

_SWITCH = {"kind": "switch"}
_SPECIAL = {"kind": "special"}


def _range(kind: str, low: float, high: float) -> dict[str, Any]:
    return {"kind": kind, "min": low, "max": high}


KEYWORDS: dict[str, dict[str, Any]] = {
    "arm": _SPECIAL,
    "arms": _SPECIAL,
    "dump": _SPECIAL,
    "warmStart": _SPECIAL,
    "ownSolver": _SPECIAL,
    "preconditioner": _SPECIAL,
    "deterministic": _SWITCH,
    "banditAlgorithm": {"kind": "word", "words": list(ALGORITHMS)},
    "lossEstimator": {"kind": "word", "words": ["RV", "IW"]},
    "residualContext": _SWITCH,
    "randomUniform": _SWITCH,
    "static": _range("integer", -1, 4095),
    "backstop": _range("integer", -1, 2**31 - 1),
    "cacheAgglomeration": _SWITCH,
    "numDroptols": _range("integer", 0, 64),
    "minLogDroptol": _range("number", -12, 0),
    "maxLogDroptol": _range("number", -12, 0),
    "DICTune": _SWITCH,
    "smootherTune": {"kind": "tune", "words": SMOOTHERS + ICT_SMOOTHERS + SOR_SMOOTHERS},
    "numSmootherDroptols": _range("integer", 1, 64),
    "minSmootherLogDroptol": {"kind": "word", "words": list(LOG_DROPTOLS)},
    "maxSmootherLogDroptol": {"kind": "word", "words": list(LOG_DROPTOLS)},
    "numSmootherOmegas": _range("integer", 1, 64),
    "minSmootherOmega": {"kind": "word", "words": list(OMEGAS)},
    "maxSmootherOmega": {"kind": "word", "words": list(OMEGAS)},
    "agglomeratorTune": {"kind": "tune", "words": GAMG_GRIDS["agglomerator"]},
    "directSolveCoarsestTune": {
        "kind": "tune",
        "words": ["no", "yes", "off", "on", "false", "true"],
    },
    "nCellsInCoarsestLevelTune": _range("tune", 1, 1_000_000),
    "mergeLevelsTune": _range("tune", 1, 4),
    "nPreSweepsTune": _range("tune", 0, 8),
    "nPostSweepsTune": _range("tune", 0, 8),
    "nFinestSweepsTune": _range("tune", 0, 8),
    "nVcyclesTune": _range("tune", 1, 8),
    "lenHistory": _range("integer", 0, 1000),
    "lenHistoryTune": _range("tune", 0, 1000),
    "numProbes": _range("integer", 0, 1000),
    "numProbesTune": _range("tune", 0, 1000),
    "decayRate": _range("number", 0, 1),
    "decayRateTune": _range("tune", 0, 1),
    "projection": {"kind": "word", "words": ["galerkin", "leastSquares"]},
    "truncTol": _range("number", 0, 1),
    "persistState": _SWITCH,
}
# With any of these the plugin starts on DIC, as it does for `arms paper`.
KEYWORDS |= {key: KEYWORDS[key] | {"published": True} for key in ARM_KEYWORDS}

# Keys that OpenFOAM's solvers, or its applications, read from a solver's entry.
FORMER_KEYS = """
    solver tolerance relTol minIter maxIter log norm type
    smoother nSweeps agglomerator nCellsInCoarsestLevel mergeLevels directSolveCoarsest
    nPreSweeps preSweepsLevelMultiplier maxPreSweeps nPostSweeps postSweepsLevelMultiplier
    maxPostSweeps nFinestSweeps nVcycles interpolateCorrection scaleCorrection coarsestLevelCorr
    processorAgglomerator nAgglomeratingCells nMasters nProcessorsPerMaster updateInterval name
    renumber minSize maxSize nProcConsistencyIter coupled
    nAlphaCorr nAlphaSubCycles cAlpha icAlpha scAlpha MULESCorr nLimiterIter alphaApplyPrevCorr
    alphaOuterCorrectors smoothLimiter extremaCoeff boundaryExtremaCoeff
    isoFaceTol surfCellTol nAlphaBounds snapTol clip reconstructionScheme writeFields
    writeSurfCells writeIsoFaces gradAlphaNormal vof2IsoTol iterations tol interpolateNormal
    nCorr nCorrectors nNonOrthogonalCorrectors nNonOrthCorr pRefCell pRefValue pRefPoint
    residualAlpha cAlphas implicitPhasePressure cYi baseSolver prescribedU
""".split()  # noqa: SIM905
