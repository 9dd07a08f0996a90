# `make chaos` abuses a real tree for ten minutes. CHAOS_ARGS='--seed N --seconds S' changes that.
.PHONY: chaos
chaos: all fixtures
	COPPICE_BUILD=$(BUILD) $(PYTHON) -B tests/chaos $(CHAOS_ARGS)
