// The DDR model for cocotb benches. bench/memory.py moves the pins' values in and out.
#include "ddr.h"

struct __attribute__((packed)) Pins {
#define PIN(name) unsigned __int128 name;
#include "pins.h"
};

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT Ddr* cotune_create(uint8_t* memory, uint64_t size, unsigned latency, unsigned inFlight,
                          unsigned beatBytes) {
    return new Ddr(memory, size, latency, inFlight, beatBytes);
}

EXPORT void cotune_destroy(Ddr* ddr) { delete ddr; }
EXPORT void cotune_drive(Ddr* ddr, Pins* pins) { ddr->drive(*pins); }
// The bench's monitor has checked the bus's rules by now, so this cannot throw.
EXPORT void cotune_sample(Ddr* ddr, const Pins* pins) { ddr->sample(*pins); }
