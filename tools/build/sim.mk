# `make sim` plays random faults on the core. SIM_ARGS='--seed N' replays one run, with its trace.
SIM_ARGS ?= --incidents $(if $(SANITIZE),10000,100000)
TEST_PROGRAMS += $(BUILD)/tests/sim

$(BUILD)/tests/sim: $(call objects,tests/sim) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $^ $(INTERNAL_LIBS) -o $@

.PHONY: sim
sim: $(BUILD)/tests/sim
	$< $(SIM_ARGS)
