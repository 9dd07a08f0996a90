# `make test-release` holds this version to what users have from the last release, built from git.
RELEASED_COMMIT := f5d5bda
RELEASED := $(BUILD)/released

$(RELEASED)/build/coppice:
	@echo "Building release 0.1.0 in $(RELEASED)."
	@rm -rf $(RELEASED) && mkdir -p $(RELEASED)
	@git archive -o $(RELEASED)/source.tar $(RELEASED_COMMIT)
	@tar -xf $(RELEASED)/source.tar -C $(RELEASED)
	@$(MAKE) $(SUBMAKE_FLAGS) --silent -C $(RELEASED) BUILD=build CFLAGS=-O0 WERROR= \
	    HAVE_NATS= HAVE_MICROHTTPD= HAVE_LOWDOWN= all >/dev/null

.PHONY: test-release
test-release:
	@tools/deps test
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all fixtures $(RELEASED)/build/coppice
	COPPICE_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/e2e/released.py
