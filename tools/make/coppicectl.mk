all: $(BUILD)/coppicectl

$(BUILD)/coppicectl: $(call objects,tools/cli tools/coppicectl tools/coppicectl/top tools/report) $(INTERNAL)
	$(LINK) $^ -ljansson -lncursesw -ltinfo -pthread -o $@
