# A real project in tmux. It needs packages from npm, so `make test` leaves it out.
VITE := $(BUILD)/desk/node_modules/vite/package.json
$(VITE):
	@echo "Installing Vite and esbuild into $(BUILD)/desk."
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(BUILD)/desk \
	    vite@5 esbuild@0.21

.PHONY: test-desk
test-desk:
	@tools/deps test
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all fixtures $(VITE)
	COPPICE_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/e2e/desk.py
