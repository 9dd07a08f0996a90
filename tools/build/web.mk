# coppice-web, which is left out where libmicrohttpd is missing; its linters and its browser test.
WEB_PAGE := $(wildcard tools/web/page/*)
WEB_SCRIPTS := $(filter %.js,$(WEB_PAGE))

.PHONY: lint-page test-browser
all: $(if $(HAVE_MICROHTTPD),$(BUILD)/coppice-web)

$(BUILD)/coppice-web: $(call objects,tools/web) $(BUILD)/obj/tools/client/snapshot.o \
                      $(BUILD)/obj/tools/client/metrics.o $(INTERNAL)
	$(LINK) $^ -lmicrohttpd -ljansson -pthread -o $@

# The assembler takes these in, so the compiler does not list them.
$(BUILD)/obj/tools/web/page.o: $(WEB_PAGE)

lint-format: lint-page
lint-page:
	@clang-format --dry-run --Werror $(WEB_SCRIPTS)
	@tsc --allowJs --checkJs --strict --noEmit --noUnusedLocals --noUnusedParameters \
	    --target es2022 --lib es2022,dom,dom.iterable --typeRoots tools/web/page $(WEB_SCRIPTS)

test-browser:
	@tools/deps test browser
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all fixtures
	COPPICE_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/e2e/browser.py $(if $(ONLY),-k '$(ONLY)')
