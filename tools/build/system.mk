# `make test-system` tries the package under a real systemd, in qemu. The image stays in $(BUILD).
PACKAGE = $(BUILD)/coppice_$(VERSION)_amd64.deb

.PHONY: test-system
test-system:
	@tools/deps test system
	@$(MAKE) $(SUBMAKE_FLAGS) --silent deb
	@tests/system/make-image $(BUILD)/system $(PACKAGE)
	COPPICE_IMAGE=$(BUILD)/system COPPICE_PACKAGE=$(PACKAGE) \
	    $(PYTHON) -B -m pytest -q -p no:cacheprovider --timeout 300 tests/system $(if $(ONLY),-k '$(ONLY)')
