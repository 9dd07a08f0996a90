all: $(BUILD)/coppicectl

$(BUILD)/coppicectl: $(call objects,tools/coppicectl) $(INTERNAL)
	$(LINK) $^ -ljansson -pthread -o $@
