PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
BENCHMARKS ?= ingest decoding bags sequences windows representations loader ball_speed avoid

.PHONY: setup demo test lint bench generate clean

setup: .venv/.ready

demo: setup
	$(BIN)/evdata demo demo

# Two processes, with one of torch's threads each, since threads that share a core only spin.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

# Rewrites schemas/ and docs/reference.md from the stages' definitions.
generate: setup
	$(BIN)/python -m evdata.cli.generate

clean:
	rm -rf .venv .uv .tools demo

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet --constraint constraints.txt uv

.venv/.ready: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python .uv/bin/python .venv
	$(UV) pip install --python .venv --constraint constraints.txt --compile-bytecode \
		--editable . --all-extras --requirement pyproject.toml --group dev --group peers
	$(BIN)/python -m compileall -q evdata
	touch $@
