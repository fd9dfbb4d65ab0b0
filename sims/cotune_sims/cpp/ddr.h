// Main memory behind an AXI3 slave port. The harness, the boards' models and the benches share it.
#pragma once

#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

// AXI3's own. The port's width and timing come from `cotune_hw.bus`.
constexpr unsigned BURST_BEATS = 16, PAGE_BYTES = 4096, BURST_INCR = 1, OKAY = 0, DECERR = 3;

using Beat = unsigned __int128;  // holds the widest port's

struct Violation {
    char message[160];
};

[[noreturn]] inline void violate(const char* rule, const char* channel, uint32_t address) {
    Violation violation;
    std::snprintf(violation.message, sizeof violation.message, "%s: %s (address 0x%08" PRIx32 ")",
                  channel, rule, address);
    throw violation;
}

// A queue whose items stay in place, since this runs on every cycle.
template <typename Item>
class Ring {
public:
    explicit Ring(unsigned capacity) : items(capacity), capacity(capacity) {}
    unsigned size() const { return count; }
    bool full() const { return count == capacity; }
    Item& operator[](unsigned index) {
        index += head;
        return items[index < capacity ? index : index - capacity];
    }
    Item& push() { return (*this)[count++]; }
    void pop() {
        head = head + 1 < capacity ? head + 1 : 0;
        count--;
    }

private:
    std::vector<Item> items;
    unsigned capacity, head = 0, count = 0;
};

// Checks that what a master offers stays the same until it is taken.
class OfferCheck {
public:
    explicit OfferCheck(const char* channel) : channel(channel) {}
    bool taken(bool valid, bool ready, Beat payload, unsigned extra, uint32_t address) {
        if (waiting && !valid) violate("valid fell before ready", channel, address);
        if (waiting && (payload != heldPayload || extra != heldExtra))
            violate("the payload changed before ready", channel, address);
        waiting = valid && !ready;
        heldPayload = payload;
        heldExtra = extra;
        return valid && ready;
    }

private:
    const char* channel;
    bool waiting = false;
    Beat heldPayload = 0;
    unsigned heldExtra = 0;
};

// AXI orders nothing between reads and writes. So a read sees memory as it was when its address
// was taken, and a write lands only with its answer: a master that does not wait reads old data.
class Ddr {
public:
    Ddr(uint8_t* memory, uint64_t size, unsigned latency, unsigned inFlight, unsigned beatBytes)
        : memory(memory), size(size), latency(latency), beatBytes(beatBytes),
          reads(inFlight), writeAddresses(inFlight), writeData(inFlight) {}

    // Sets this cycle's inputs of the master. They depend on earlier cycles only.
    template <typename Pins>
    void drive(Pins& pins) {
        pins.m_axi_arready = !reads.full();
        pins.m_axi_awready = !writeAddresses.full();
        pins.m_axi_wready = midBurst || !writeData.full();
        pins.m_axi_rvalid = reads.size() && now >= reads[0].due;
        if (pins.m_axi_rvalid) {
            const Read& read = reads[0];
            const uint8_t* beat = read.data + read.sent * beatBytes;
            std::memcpy(&pins.m_axi_rdata, beat, beatBytes);
            pins.m_axi_rlast = read.sent + 1 == read.burst.beats;
            pins.m_axi_rresp = inside(read.burst) ? OKAY : DECERR;
        }
        pins.m_axi_bvalid = wholeWrites && now >= writeData[0].due;
        if (pins.m_axi_bvalid) pins.m_axi_bresp = inside(writeAddresses[0]) ? OKAY : DECERR;
    }

    // Takes this cycle's transfers, just before the clock edge.
    template <typename Pins>
    void sample(const Pins& pins) {
        if (pins.m_axi_rvalid && pins.m_axi_rready && ++reads[0].sent == reads[0].burst.beats)
            reads.pop();
        if (ar.taken(pins.m_axi_arvalid, pins.m_axi_arready, pins.m_axi_araddr, pins.m_axi_arlen,
                     pins.m_axi_araddr))
            startRead(checkedBurst("AR", pins.m_axi_araddr, pins.m_axi_arlen, pins.m_axi_arsize,
                                   pins.m_axi_arburst, pins.m_axi_arid));
        if (pins.m_axi_bvalid && pins.m_axi_bready) finishWrite();
        if (aw.taken(pins.m_axi_awvalid, pins.m_axi_awready, pins.m_axi_awaddr, pins.m_axi_awlen,
                     pins.m_axi_awaddr)) {
            writeAddresses.push() =
                checkedBurst("AW", pins.m_axi_awaddr, pins.m_axi_awlen, pins.m_axi_awsize,
                             pins.m_axi_awburst, pins.m_axi_awid);
            latestWrite = pins.m_axi_awaddr;
            pairWrite();
        }
        Beat data = 0;
        std::memcpy(&data, &pins.m_axi_wdata, sizeof pins.m_axi_wdata);
        if (w.taken(pins.m_axi_wvalid, pins.m_axi_wready, data,
                    pins.m_axi_wstrb << 1 | pins.m_axi_wlast, latestWrite)) {
            if (pins.m_axi_wid) violate("the ID is not 0", "W", latestWrite);
            takeBeat(data, pins.m_axi_wstrb, pins.m_axi_wlast);
            pairWrite();
        }
        now++;
    }

private:
    struct Burst {
        uint32_t address;
        unsigned beats;
    };
    struct Read {
        Burst burst;
        unsigned sent;
        uint64_t due;
        uint8_t data[BURST_BEATS * sizeof(Beat)];
    };
    struct WriteData {
        unsigned beats;
        uint64_t due;
        Beat data[BURST_BEATS];
        uint16_t strobes[BURST_BEATS];
    };

    Burst checkedBurst(const char* channel, uint32_t address, unsigned len, unsigned size,
                       unsigned kind, unsigned id) const {
        const Burst burst{address, len + 1};
        if (id) violate("the ID is not 0", channel, address);
        if (1u << size != beatBytes || kind != BURST_INCR)
            violate("the burst is not of incrementing, full beats", channel, address);
        if (address % beatBytes) violate("the burst does not start on a beat", channel, address);
        if (address % PAGE_BYTES + burst.beats * beatBytes > PAGE_BYTES)
            violate("the burst crosses a 4 KiB page", channel, address);
        return burst;
    }

    bool inside(const Burst& burst) const {
        return uint64_t{burst.address} + burst.beats * beatBytes <= size;
    }

    void startRead(const Burst& burst) {
        Read& read = reads.push() = Read{burst, 0, now + latency, {}};
        if (inside(burst)) std::memcpy(read.data, memory + burst.address, burst.beats * beatBytes);
    }

    void takeBeat(Beat data, uint16_t strobe, bool last) {
        if (!midBurst) writeData.push().beats = 0;
        WriteData& write = writeData[writeData.size() - 1];
        write.data[write.beats] = data;
        write.strobes[write.beats++] = strobe;
        midBurst = !last;
        if (midBurst && write.beats == BURST_BEATS)
            violate("no last beat among 16", "W", latestWrite);
    }

    // Starts the wait for a write's answer once its address and all of its data are here.
    void pairWrite() {
        if (wholeWrites == writeAddresses.size() || wholeWrites == writeData.size()) return;
        const Burst& burst = writeAddresses[wholeWrites];
        WriteData& write = writeData[wholeWrites];
        const bool ended = !midBurst || wholeWrites + 1 < writeData.size();
        if (ended ? write.beats != burst.beats : write.beats >= burst.beats)
            violate("the last beat does not match the burst's length", "W", burst.address);
        if (!ended) return;
        write.due = now + latency;
        wholeWrites++;
    }

    void finishWrite() {
        const Burst& burst = writeAddresses[0];
        const WriteData& write = writeData[0];
        for (unsigned beat = 0; inside(burst) && beat < burst.beats; beat++)
            for (unsigned byte = 0; byte < beatBytes; byte++)
                if (write.strobes[beat] >> byte & 1)
                    memory[burst.address + beat * beatBytes + byte] = write.data[beat] >> 8 * byte;
        writeAddresses.pop();
        writeData.pop();
        wholeWrites--;
    }

    uint8_t* memory;
    uint64_t size, latency, beatBytes, now = 0;
    Ring<Read> reads;
    Ring<Burst> writeAddresses;
    Ring<WriteData> writeData;
    unsigned wholeWrites = 0;  // at the head of both write queues
    bool midBurst = false;
    uint32_t latestWrite = 0;
    OfferCheck ar{"AR"}, aw{"AW"}, w{"W"};
};
