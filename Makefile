# Each target sets up what it needs in .venv. Only Python, make and a C compiler are assumed.
PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
PIP := $(VENV)/bin/python -m pip install --quiet
# The editable build recompiles on import, so it uses the build tools in .venv. Dependency groups
# get a pip call of their own: one with no wheel must be built in isolation.
EDITABLE := $(PIP) --no-build-isolation -Csetup-args=-Dtwins=true --editable

.PHONY: demo test lint accuracy bench sanitise clean

demo: $(VENV)/.demo
	$(VENV)/bin/divsbl demo

test: $(VENV)/.test
	$(VENV)/bin/python -m pytest

lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/cython-lint $$(find src tests -name '*.pyx' -o -name '*.pxd')
	$(VENV)/bin/mypy

accuracy: $(VENV)/.test
	$(VENV)/bin/python -m accuracy $(ARGS)

bench: $(VENV)/.bench
	$(VENV)/bin/python -m pytest bench $(ARGS)

# A separate, instrumented build. Python never frees all its own memory, so leaks are left to a test.
sanitise: $(VENV)/.test
	$(PIP) --no-build-isolation --no-deps --upgrade --target build/sanitised . \
	    -Csetup-args=-Db_sanitize=address -Csetup-args=-Db_lundef=false \
	    -Csetup-args=-Dbounds_checks=true -Csetup-args=-Dpoison=true
	PYTHONPATH=build/sanitised:$$(echo $(VENV)/lib/*/site-packages) DIVSBL_FUZZ=200 \
	    LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so.6)" \
	    ASAN_OPTIONS=detect_leaks=0 $(VENV)/bin/python -S -m pytest tests/test_fuzz.py

clean:
	rm -rf $(VENV) build dist

$(VENV)/.build: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	$(PIP) --group build
	touch $@

$(VENV)/.demo: $(VENV)/.build
	$(EDITABLE) '.[demo]'
	touch $@

$(VENV)/.test: $(VENV)/.build
	$(PIP) --group test
	$(EDITABLE) '.[demo,sklearn,dask,wavelet]'
	touch $@

$(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.test
	$(PIP) --group $*
	touch $@
