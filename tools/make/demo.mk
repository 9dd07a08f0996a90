.PHONY: demo
demo:
	@tools/deps demo
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all
	@tools/demo $(BUILD)
