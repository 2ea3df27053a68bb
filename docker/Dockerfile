# OpenFOAM, the plugin and the pcgbandit command, ready to run offline and as any user.
# From the top of the repository:  docker build -f docker/Dockerfile -t pcgbandit .
ARG PCGBANDIT_BASE_IMAGE=debian:bookworm-20250520-slim

FROM $PCGBANDIT_BASE_IMAGE AS python
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/pcgbandit/venv
ENV PATH=/opt/pcgbandit/venv/bin:$PATH PCGBANDIT_HOME=/opt/pcgbandit/home LANG=C.UTF-8 \
    HOME=/tmp PIP_NO_CACHE_DIR=1
CMD ["pcgbandit", "--help"]

# The stages `requirements` and `parts` cut the sources into what each slow step reads. A
# `COPY --from` is cached by content, so a step runs again only when its own part has changed.
FROM python AS requirements
COPY pyproject.toml /
RUN python -c "import tomllib; p = tomllib.load(open('/pyproject.toml', 'rb')); \
print(*p['build-system']['requires'], *p['project']['dependencies'], sep='\n')" > /requirements.txt

FROM python AS libraries
COPY --from=requirements /requirements.txt /opt/pcgbandit/
RUN pip install -r /opt/pcgbandit/requirements.txt

FROM libraries AS parts
COPY . /source
# No command uses the compiled core of BanditSolver.
RUN PCGBANDIT_CORE=no pip install --no-deps --no-build-isolation --root /parts/package /source \
 && PYTHONPATH=/source python /source/docker/parts.py /parts

FROM libraries AS openfoam
COPY --from=parts /parts/openfoam /opt/pcgbandit/parts/openfoam
# The compiler brings 400 MB of locales that nothing reads.
RUN python /opt/pcgbandit/parts/openfoam \
 && rm -rf $PCGBANDIT_HOME/downloads $PCGBANDIT_HOME/*/*/sysroot/usr/lib64/locale

FROM openfoam AS plugin
COPY --from=parts /parts/plugin /opt/pcgbandit/parts/plugin
RUN python /opt/pcgbandit/parts/plugin

# Other users cannot write in PCGBANDIT_HOME, so the library that follows scripts is built here too.
FROM plugin
COPY --from=parts /parts/package /
RUN python -c "from pcgbandit_server.foam.running import gate; \
from pcgbandit_server.foam.install import installation; \
gate.library(installation.ensure_installed())"
