CFLAGS ?= -O2 -g
LUA ?= lua5.4
LUA_INCDIR ?= /usr/include/lua5.4
XPU_CFLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -fPIC -fvisibility=hidden -fopenmp \
  -ffp-contract=off -Isrc -Ibuild -I$(LUA_INCDIR)
SOURCES := $(sort $(shell find src -name '*.c' -not -path 'src/prelude/*'))
OBJECTS := $(SOURCES:%.c=build/%.o)
PRELUDES := $(patsubst src/%,build/%.inc,$(wildcard src/prelude/*.h))

export LUA
export LUA_PATH := $(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua;;
export LUA_CPATH := $(CURDIR)/build/?.so;;

.PHONY: all test clean
.DELETE_ON_ERROR:

all: build/xpu/core.so

build/xpu/core.so: $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared -fopenmp -Wl,-z,nodelete -o $@ $^ -lm -ldl

build/%.o: %.c | $(PRELUDES)
	@mkdir -p $(@D)
	$(CC) $(XPU_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# A prelude's bytes as the initialiser of a string.
$(PRELUDES): build/%.inc: src/%
	@mkdir -p $(@D)
	@{ od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g"; echo 0; } > $@

test: all
	XPU_CACHE_DIR="$(CURDIR)/build/cache" $(LUA) /usr/bin/busted $(SPEC)

clean:
	rm -rf build bundle

-include $(OBJECTS:.o=.d)
