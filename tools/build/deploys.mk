# Real servers through many deploys under load. It takes minutes, so `make test` leaves it out.
EXPRESS := $(BUILD)/servers/node_modules/express/package.json
$(EXPRESS):
	@echo "Installing Express into $(BUILD)/servers."
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(BUILD)/servers express@4

.PHONY: test-deploys
test-deploys:
	@tools/deps test
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all fixtures $(EXPRESS)
	COPPICE_BUILD=$(BUILD) $(PYTHON) -m pytest -q -n $(JOBS) tests/e2e/deploys.py \
	    $(if $(ONLY),-k '$(ONLY)')
