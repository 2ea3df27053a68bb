"""Writes tetrahedra.msh for gmshToFoam: the case's cube of hexahedra, each cut into six.

The tutorials have no unstructured 3D mesh of a useful size, and OpenFOAM has no mesher for one.
Points are shaken so that no two cells are alike, and the cells are shuffled.
"""

import itertools
import re
from pathlib import Path

import numpy as np

SIDE, SHAKE = 0.1, 0.15

cells = re.findall(rb"nCells:\s*(\d+)", Path("constant/polyMesh/owner").read_bytes())[0]
n = round(int(cells) ** (1 / 3))
random = np.random.default_rng(0)
grid = np.indices((n + 1,) * 3).reshape(3, -1).T
points = (grid + random.uniform(-SHAKE, SHAKE, grid.shape) * (grid % n > 0)) * SIDE / n

# Each path along the edges from a hexahedron's lowest corner to its highest is one tetrahedron.
corners = np.flatnonzero((grid < n).all(axis=1))
paths = [np.cumsum([0, *order]) for order in itertools.permutations([(n + 1) ** 2, n + 1, 1])]
tetrahedra = random.permutation(np.concatenate([corners[:, None] + path for path in paths]))
inverted = np.linalg.det(points[tetrahedra[:, 1:]] - points[tetrahedra[:, :1]]) < 0
tetrahedra[inverted] = tetrahedra[inverted][:, [1, 0, 2, 3]]

faces = tetrahedra[:, list(itertools.combinations(range(4), 3))].reshape(-1, 3)
lid = (grid[faces, 1] == n).all(axis=1)
walls = ((grid[faces] == 0).all(axis=1) | (grid[faces] == n).all(axis=1)).any(axis=1) & ~lid
groups = [("2 2 1 1", faces[lid]), ("2 2 2 2", faces[walls]), ("4 2 3 3", tetrahedra)]
elements = [f"{tags} {' '.join(map(str, row + 1))}" for tags, rows in groups for row in rows]
nodes = [" ".join(map(str, point)) for point in points]

with open("tetrahedra.msh", "w") as file:
    print("$MeshFormat\n2.2 0 8\n$EndMeshFormat", file=file)
    print('$PhysicalNames\n2\n2 1 "movingWall"\n2 2 "fixedWalls"\n$EndPhysicalNames', file=file)
    for section, lines in (("Nodes", nodes), ("Elements", elements)):
        numbered = (f"{number} {line}" for number, line in enumerate(lines, 1))
        print(f"${section}", len(lines), *numbered, f"$End{section}", sep="\n", file=file)
