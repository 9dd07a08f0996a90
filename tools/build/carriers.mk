# coppice.py and coppice.js. The assembler takes them in, so the compiler does not list them.
$(BUILD)/obj/supervisor/daemon/messages/carriers.o: workers/python/coppice.py workers/node/coppice.js

# Not every build of Node comes with its types.
NODE_TYPES := $(BUILD)/obj/types/node_modules/@types
$(NODE_TYPES):
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(BUILD)/obj/types \
	    @types/node@18.11.18

.PHONY: lint-node
lint-format: lint-node
lint-node: | $(NODE_TYPES)
	@clang-format --dry-run --Werror workers/node/coppice.js
	@tsc --allowJs --checkJs --strict --noEmit --noUnusedLocals --noUnusedParameters \
	    --target es2022 --module node16 --typeRoots $(NODE_TYPES) \
	    workers/node/coppice.js workers/examples/*.mjs
	@tsc --strict --noEmit --target es2022 --typeRoots $(NODE_TYPES) workers/node/coppice.d.ts
