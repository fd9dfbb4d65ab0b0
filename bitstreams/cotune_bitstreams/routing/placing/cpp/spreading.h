// Global placement, after ePlace (Lu et al., 2015): wires pull, fields push, and Nesterov's method
// descends. Fillers take up the room that the design leaves, so that it stays compact.
#pragma once
#include <bitset>
#include <numeric>
#include <tuple>

#include "columns.h"
#include "field.h"
#include "occupancy.h"
#include "timing.h"

class Spreading {
    enum Resource { LUTS, FLIP_FLOPS, MEMORY_LUTS, DSPS, HALF_RAMS, RESOURCES };
    using Amounts = std::array<float, RESOURCES>;
    using Positions = std::vector<Position>;
    static constexpr int MOST_STEPS = 2000, STEPS_TO_SETTLE = 40, MOST_RELIEFS = 4;
    static constexpr float DENSITY = 0.85f;      // the share of a slice that cells are spread to
    static constexpr float ROUTABLE_WIRES = 90;  // past one switch box, as `wire_density` counts
    static constexpr float FIRST_STRENGTH = 0.003f, GROWTH = 1.03f;  // of a field against the wires
    static constexpr float SMOOTHNESS = 0.7f, LONGEST_STRIDE = 2;
    static constexpr float URGENCY = 0.5f;    // what the tightest wire gains in each analysis
    static constexpr float SOFTNESS = 0.08f;  // of the period: so much slack gains e times less

    struct Charge {
        int point;
        float amount;
    };
    struct Field {
        Grid room;
        std::vector<Charge> cells, fillers;
        float demand = 0, filler_amount = 0, strength = 0, overflow = 1;
    };

    const Problem& problem;
    Occupancy& occupancy;
    Timing& timing;
    Random& random;
    Poisson poisson;
    std::vector<Field> fields;
    // A body is a unit, a fixed pin or a filler, and carries points.
    std::vector<int> bodies;                 // of each point
    std::vector<float> drops;                // of each point, in rows from its body
    std::vector<float> pins;                 // of each body, weighted
    std::vector<char> is_held;               // likewise
    std::vector<float> swelling, urgencies;  // of each part, and of each wire
    Positions at, ahead, points;
    float smoothness = 0;

    static Amounts capacity(int kind) {
        const float ROWS = 4 * DENSITY;
        if (kind >= DSP) return {0, 0, 0, float(kind == DSP), 2.f * (kind == RAM)};
        return {ROWS, ROWS, ROWS * (kind == MEMORY_SLICE), 0, 0};
    }
    static Amounts demand(int kind, uint32_t claims) {
        auto count = [&](uint32_t mask) { return float(std::bitset<32>(claims & mask).count()); };
        if (kind >= DSP) return {0, 0, 0, count(kind == DSP), count(kind == RAM ? 0b11 : 0)};
        return {count(0xF), count(0xFF0), count(kind == MEMORY_SLICE ? 0xF : 0), 0, 0};
    }

    int add_point(Position position, bool held) {
        bodies.push_back(int(at.size())), drops.push_back(0);
        at.push_back(position), is_held.push_back(held);
        return int(bodies.size()) - 1;
    }

    void add_bodies() {
        constexpr float PITCHES[KINDS] = {1, 1, 2.5f, 5};
        Position middle{};
        for (const Site& site : problem.sites) {
            Amounts amounts = capacity(site.kind);
            middle.x += float(site.place.x) / problem.sites.size(),
                middle.y += float(site.place.y) / problem.sites.size();
            for (int resource = 0; resource < RESOURCES; ++resource)
                fields[resource].room.add({float(site.place.x), float(site.place.y)},
                                          amounts[resource]);
        }
        for (const Unit& unit : problem.units) {
            add_point({middle.x + 4 * random.fraction() - 2, middle.y + 4 * random.fraction() - 2},
                      false);
            for (int part = 0; part < unit.parts; ++part) {
                if (part)
                    bodies.push_back(bodies.back()), drops.push_back(-PITCHES[unit.kind] * part);
                Amounts amounts = demand(unit.kind, unit.claim(0, part));
                for (int resource = 0; resource < RESOURCES; ++resource)
                    if (amounts[resource])
                        fields[resource].cells.push_back({unit.point + part, amounts[resource]});
            }
        }
        for (Place place : problem.fixed) add_point({float(place.x), float(place.y)}, true);
    }

    void add_fillers(int resource) {
        Field& field = fields[resource];
        float each = resource >= DSPS ? 0.5f : 3;
        for (int count = int(share_room(field) / each); count > 0 && field.demand;) {
            const Site& site = problem.sites[random.below(problem.sites.size())];
            if (!capacity(site.kind)[resource]) continue;
            Position position{site.place.x + random.fraction() - 0.5f,
                              site.place.y + random.fraction() - 0.5f};
            field.fillers.push_back({add_point(position, false), each}), --count;
        }
        share_room(field);
    }

    // Gives the fillers what the cells leave, and returns that. Too little room is stretched.
    float share_room(Field& field) {
        field.demand = 0;
        for (Charge cell : field.cells) field.demand += cell.amount * swelling[cell.point];
        float room = std::accumulate(field.room.values.begin(), field.room.values.end(), 0.f);
        if (field.demand > room)
            for (float& bin : field.room.values) bin *= field.demand / room;
        float spare = std::max(room - field.demand, 0.f);
        for (Charge& filler : field.fillers) filler.amount = spare / field.fillers.size();
        return spare;
    }

    void locate_points(const Positions& from) {
        points.resize(bodies.size());
        for (size_t point = 0; point < bodies.size(); ++point)
            points[point] = {from[bodies[point]].x, from[bodies[point]].y + drops[point]};
    }

    // The slope of a smooth maximum less a smooth minimum, along one axis.
    void pull(const Net& net, float Position::* axis, float weight, Positions& slope) const {
        if (net.points.size() == 2) return pull(net.points[0], net.points[1], axis, weight, slope);
        static std::vector<Pair<float>> terms;
        float low = INFINITY, high = -INFINITY, highs = 0, lows = 0;
        for (int point : net.points)
            low = std::min(low, points[point].*axis), high = std::max(high, points[point].*axis);
        terms.clear();
        for (int point : net.points) {
            float own = points[point].*axis;
            terms.push_back(
                {std::exp((own - high) / smoothness), std::exp((low - own) / smoothness)});
            highs += terms.back().x, lows += terms.back().y;
        }
        for (size_t pin = 0; pin < terms.size(); ++pin)
            slope[bodies[net.points[pin]]].*axis +=
                weight * (terms[pin].x / highs - terms[pin].y / lows);
    }
    void pull(int start, int end, float Position::* axis, float weight, Positions& slope) const {
        float gap = points[start].*axis - points[end].*axis;
        float force = weight * gap / std::sqrt(gap * gap + 3 * smoothness * smoothness);
        slope[bodies[start]].*axis += force, slope[bodies[end]].*axis -= force;
    }

    Positions slope_at(const Positions& from) {
        locate_points(from);
        Positions slope(from.size());
        for (const Net& net : problem.nets)
            pull(net, &Position::x, COLUMN_COST * net.weight, slope),
                pull(net, &Position::y, net.weight, slope);
        std::vector<float> stiffness = pins;
        for (size_t number = 0; number < urgencies.size(); ++number)
            if (float urgency = urgencies[number]; urgency > 0.01f) {
                const Wire& wire = problem.wires[number];
                pull(wire.start, wire.end, &Position::x, urgency, slope);
                pull(wire.start, wire.end, &Position::y, urgency, slope);
                stiffness[bodies[wire.start]] += urgency, stiffness[bodies[wire.end]] += urgency;
            }
        for (float& it : stiffness) it /= smoothness;
        for (Field& field : fields)
            if (field.demand) push(field, slope, stiffness);
        for (size_t body = 0; body < slope.size(); ++body) {
            float scale = is_held[body] ? 0 : 1 / std::max(stiffness[body], 1e-9f);
            slope[body].x *= scale, slope[body].y *= scale;
        }
        return slope;
    }

    void push(Field& field, Positions& slope, std::vector<float>& stiffness) {
        Grid charge = field.room;
        for (float& bin : charge.values) bin = -bin;
        for (Charge cell : field.cells)
            charge.add(points[cell.point], cell.amount * swelling[cell.point]);
        field.overflow = 0;
        for (float bin : charge.values) field.overflow += std::max(bin, 0.f) / field.demand;
        for (Charge filler : field.fillers) charge.add(points[filler.point], filler.amount);
        Pair<Grid> potential = poisson.slope(charge);
        if (!field.strength) {
            float pulled = 0, pushed = 0;
            for (Charge cell : field.cells) {
                Position own = points[cell.point];
                pulled +=
                    pins[bodies[cell.point]] / problem.units[problem.owners[cell.point]].parts;
                pushed += cell.amount *
                          (std::abs(potential.x.sample(own)) + std::abs(potential.y.sample(own)));
            }
            field.strength = FIRST_STRENGTH * (pulled + 1) / (pushed + 1);
        }
        float curvature =
            field.strength *
            std::max(1.f, *std::max_element(field.room.values.begin(), field.room.values.end())) /
            BIN;
        for (const auto* charges : {&field.cells, &field.fillers})
            for (Charge it : *charges) {
                float amount = it.amount * (charges == &field.cells ? swelling[it.point] : 1);
                Position& own = slope[bodies[it.point]];
                own.x += field.strength * amount * potential.x.sample(points[it.point]);
                own.y += field.strength * amount * potential.y.sample(points[it.point]);
                stiffness[bodies[it.point]] += curvature * amount;
            }
    }

    // A wire pulls the harder, the longer it has been among the tightest.
    void weigh_wires() {
        timing.analyse(points);
        for (size_t number = 0; number < urgencies.size(); ++number) {
            const Wire& wire = problem.wires[number];
            float tightness =
                wire.is_direct ? 0
                               : std::exp(-timing.slacks[number] / (SOFTNESS * timing.period_ps));
            urgencies[number] =
                0.9f * urgencies[number] + URGENCY * tightness / std::sqrt(float(wire.loads));
        }
    }

    // Cells swell where more wires pass than the router has room for. Returns whether any did.
    bool relieve() {
        Grid density = wire_density(problem, points);
        int swollen = 0;
        for (int point = 0; point < problem.parts(); ++point) {
            float excess = density.sample(points[point]) / ROUTABLE_WIRES;
            if (problem.units[problem.owners[point]].is_block() || excess <= 1) continue;
            swelling[point] = std::min(swelling[point] * std::min(excess, 1.3f), 3.f), ++swollen;
        }
        for (Field& field : fields) share_room(field);
        return swollen > problem.parts() / 100;
    }

    void deal_blocks(int kind) {
        Columns columns(problem, kind);
        for (size_t number = 0; number < problem.units.size(); ++number)
            if (const Unit& unit = problem.units[number]; unit.kind == kind)
                columns.add(int(number), float(unit.parts) / unit.forms, at[number]);
        columns.deal(random, at);
    }

    // The largest first, since they are the hardest to find room for.
    void seat_units(bool blocks) {
        std::vector<int> order;
        for (size_t unit = 0; unit < problem.units.size(); ++unit)
            if (problem.units[unit].is_block() == blocks) order.push_back(int(unit));
        auto size = [&](int number) {
            const Unit& unit = problem.units[number];
            return std::tuple(unit.kind, unit.parts, std::bitset<32>(unit.claims[0]).count());
        };
        std::stable_sort(order.begin(), order.end(),
                         [&](int a, int b) { return size(a) > size(b); });
        for (int unit : order) {
            occupancy.put_near(unit, at[unit]);
            Place place = occupancy.places[problem.units[unit].point];
            at[unit] = {float(place.x), float(place.y)}, is_held[unit] = true;
        }
    }

    float overflow() const { return std::max(fields[LUTS].overflow, fields[FLIP_FLOPS].overflow); }

    // Until no more than this share of the cells lies where there is no room.
    void descend(float wanted_overflow) {
        ahead = at;
        Positions last_ahead, last_slope;
        float momentum = 1;
        for (int step = 0;
             step < MOST_STEPS && (step < STEPS_TO_SETTLE || overflow() > wanted_overflow);
             ++step) {
            smoothness = SMOOTHNESS * std::pow(10.f, 2 * overflow() - 0.2f);
            Positions slope = slope_at(ahead);
            double moved = 0, turned = 0;
            for (size_t body = 0; body < last_slope.size(); ++body) {
                moved += std::pow(ahead[body].x - last_ahead[body].x, 2) +
                         std::pow(ahead[body].y - last_ahead[body].y, 2);
                turned += std::pow(slope[body].x - last_slope[body].x, 2) +
                          std::pow(slope[body].y - last_slope[body].y, 2);
            }
            float stride =
                turned > 0 ? std::min(float(std::sqrt(moved / turned)), LONGEST_STRIDE) : 0.1f;
            float next = (1 + std::sqrt(4 * momentum * momentum + 1)) / 2,
                  carried = (momentum - 1) / next;
            last_ahead = ahead, momentum = next;
            for (size_t body = 0; body < at.size(); ++body) {
                Position to = inside({ahead[body].x - stride * slope[body].x,
                                      ahead[body].y - stride * slope[body].y});
                ahead[body] = inside(
                    {to.x + carried * (to.x - at[body].x), to.y + carried * (to.y - at[body].y)});
                at[body] = to;
            }
            last_slope = std::move(slope);
            for (Field& field : fields)
                if (field.overflow > wanted_overflow) field.strength *= GROWTH;
            if (step % 10 == 0 && overflow() < 0.7f) weigh_wires();
        }
    }

    Position inside(Position position) const {
        return {std::clamp(position.x, 0.f, problem.columns - 1.f),
                std::clamp(position.y, 0.f, problem.rows - 1.f)};
    }

public:
    Spreading(const Problem& problem, Occupancy& occupancy, Timing& timing, Random& random)
        : problem(problem),
          occupancy(occupancy),
          timing(timing),
          random(random),
          poisson(Grid(problem)),
          fields(RESOURCES, Field{Grid(problem), {}, {}}),
          swelling(problem.parts(), 1),
          urgencies(problem.wires.size()) {
        add_bodies();
        for (int resource = 0; resource < RESOURCES; ++resource) add_fillers(resource);
        pins.resize(at.size());
        for (const Net& net : problem.nets)
            for (int point : net.points) pins[bodies[point]] += 2 * net.weight / net.points.size();
    }

    // Leaves every unit seated.
    void run() {
        descend(0.3f);
        for (int round = 0; round < MOST_RELIEFS && relieve(); ++round) descend(0.2f);
        descend(0.2f);
        deal_blocks(DSP), deal_blocks(RAM);
        seat_units(true);
        fields[DSPS].demand = fields[HALF_RAMS].demand = 0;
        descend(0.12f);
        seat_units(false);
    }
};
