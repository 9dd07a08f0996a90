# coppice.py and coppice.js. The assembler takes them in, so the compiler does not list them.
$(BUILD)/obj/supervisor/daemon/pump/carriers.o: workers/python/coppice.py workers/node/coppice.js
