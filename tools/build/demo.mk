.PHONY: demo
demo:
	@tools/deps demo
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all
	@tools/build/demo $(BUILD)
