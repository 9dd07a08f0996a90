# `make bench` runs every benchmark. ARGS chooses some, as in ARGS='--quick restart'; try --help.
# Each tests/bench/NAME.c becomes $(BUILD)/bench/NAME. For more libraries, give that target LDLIBS.
BENCH_PROGRAMS += $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/bench/*.c))

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $(filter-out $(INTERNAL),$^) $(INTERNAL) $(LDLIBS) $(INTERNAL_LIBS) -o $@

$(BUILD)/bench/sqlite_inserts: LDLIBS += -lsqlite3

# Debian has no pm2. Without it, the other peers are still measured.
PM2 := $(BUILD)/bench/node_modules/.bin/pm2
$(PM2):
	@echo "Installing pm2 into $(BUILD)/bench."
	-npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(BUILD)/bench pm2@7

.PHONY: bench
bench:
	@tools/deps bench
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all $(BENCH_PROGRAMS) \
	    $(if $(shell command -v npm),$(PM2) $(EXPRESS))
	@PYTHONPATH=tests $(PYTHON) -m bench --build $(BUILD) $(ARGS)
