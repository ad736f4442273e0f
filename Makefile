CFLAGS ?= -O2 -g
XPU_CFLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -fPIC -fvisibility=hidden -fopenmp -ffp-contract=off \
  -Isrc -Ibuild -I/usr/include/lua5.4
SOURCES := $(shell find src -name '*.c' -not -path 'src/prelude/*')
OBJECTS := $(SOURCES:%.c=build/%.o)

build/xpu/core.so: $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared -fopenmp -Wl,-z,nodelete -o $@ $^ -lm -ldl

build/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(XPU_CFLAGS) $(CFLAGS) -MMD -c -o $@ $<

-include $(OBJECTS:.o=.d)
