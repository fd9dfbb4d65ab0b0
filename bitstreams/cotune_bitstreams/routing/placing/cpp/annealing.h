// Refines a legal placement by simulated annealing, from a temperature that keeps its outline.
// The cost is the wires' length, and for each wire a term that grows exponentially as its slack
// shrinks.
#pragma once
#include "occupancy.h"
#include "timing.h"

class Annealing {
    static constexpr size_t MOST_DISPLACED = 6;
    static constexpr int SWEEPS_A_STEP = 4, LONGEST_MOVE = 3;
    static constexpr float HOTTEST = 2, COLDEST = 0.2f;  // in rows of wire
    static constexpr float TIMING_SHARE = 0.2f;  // of the wires' length: what all lateness costs
    static constexpr float SOFTNESS_PS = 400;  // so much less slack makes a wire cost e times more
    static constexpr float ADAPTATION = 0.3f;  // how far a weight follows its slack in one step
    static constexpr float NEGLIGIBLE_COST = 0.003f;

    struct Link {
        int other;  // a point
        float weight;
    };
    struct Change {
        int net;
        Box<int16_t> box;
        bool may_shrink;
    };
    struct Departure {
        int unit;
        Seat seat;
        Place place;
    };

    const Problem& problem;
    Occupancy& occupancy;
    Timing& timing;
    Random& random;
    const std::vector<Place>& places = occupancy.places;
    std::vector<std::vector<int>> nets_of;  // each point
    std::vector<std::vector<Link>> links;   // likewise, along the wires whose slack matters
    std::vector<Box<int16_t>> boxes;
    std::vector<float> lateness;  // by distance: the factor on a link's weight
    std::vector<float> urgencies;
    double timing_cost;
    // Of the move that is being tried:
    std::vector<int> obstacles, change_of;
    std::vector<Departure> departures;
    std::vector<Change> changes;
    std::vector<Place> before;  // of each point

    float lateness_between(Place a, Place b) const {
        return lateness[std::abs(a.y - b.y) * problem.columns + std::abs(a.x - b.x)];
    }

    void weigh_wires() {
        timing.analyse(places);
        double total = 0;
        for (float slack : timing.slacks) total += std::exp(-slack / SOFTNESS_PS);
        for (auto& own : links) own.clear();
        for (size_t number = 0; number < urgencies.size(); ++number) {
            const Wire& wire = problem.wires[number];
            if (wire.is_direct || wire.start == wire.end) continue;
            float cost =
                float(timing_cost / total) * std::exp(-timing.slacks[number] / SOFTNESS_PS);
            float weight = cost / lateness_between(places[wire.start], places[wire.end]);
            weight = urgencies[number] += ADAPTATION * (weight - urgencies[number]);
            if (weight * lateness_between(places[wire.start], places[wire.end]) < NEGLIGIBLE_COST)
                continue;
            links[wire.start].push_back({wire.end, weight}),
                links[wire.end].push_back({wire.start, weight});
        }
    }

    // Returns false, with some units lifted, if one of them finds no seat.
    bool displace(int number, Seat seat) {
        const Unit& unit = problem.units[number];
        obstacles.clear();
        depart(number);
        if (!occupancy.find_obstacles(unit, seat, obstacles) || obstacles.size() > MOST_DISPLACED)
            return false;
        for (int obstacle : obstacles) depart(obstacle);
        occupancy.put(number, seat);
        Place from = departures[0].place, to = places[unit.point];
        for (size_t turn = 1; turn < departures.size(); ++turn) {
            const auto [other, old_seat, old_place] = departures[turn];
            const Unit& displaced = problem.units[other];
            // It takes the room that was left, unless that is far away.
            bool swaps = std::abs(from.x - to.x) + std::abs(from.y - to.y) < 6 || unit.is_block();
            int x = old_place.x + swaps * (from.x - to.x),
                y = old_place.y + swaps * (from.y - to.y);
            Seat found;
            for (int tried = 0; tried < 6 && found.site == NONE; ++tried) {
                int reach = tried / 2;
                int site = occupancy.site_near(displaced.kind, x + random.within(reach),
                                               y + random.within(reach), tried % 2);
                found = occupancy.fitting(displaced, site);
            }
            if (found.site == NONE) return false;
            occupancy.put(other, found);
        }
        return true;
    }

    void depart(int unit) {
        departures.push_back({unit, occupancy.seats[unit], places[problem.units[unit].point]});
        occupancy.lift(unit);
    }

    void undo() {
        for (const Departure& it : departures)
            if (occupancy.seats[it.unit].site != NONE) occupancy.lift(it.unit);
        for (const Departure& it : departures) occupancy.put(it.unit, it.seat);
    }

    // A link between two points that both moved is judged against the other's new place.
    float added_cost() {
        float added = 0;
        for (const Departure& departure : departures) {
            const Unit& unit = problem.units[departure.unit];
            int site = departure.seat.site;
            for (int point = unit.point; point < unit.point + unit.parts;
                 ++point, site = problem.sites[site].above) {
                Place from = problem.sites[site].place, to = places[point];
                if (from.x == to.x && from.y == to.y) continue;
                for (Link link : links[point])
                    added += link.weight * (lateness_between(to, places[link.other]) -
                                            lateness_between(from, before[link.other]));
                for (int net : nets_of[point]) {
                    if (change_of[net] == NONE)
                        change_of[net] = int(changes.size()),
                        changes.push_back({net, boxes[net], false});
                    changes[change_of[net]].may_shrink |= boxes[net].touches(from);
                    changes[change_of[net]].box.include(to);
                }
            }
        }
        for (Change& change : changes) {
            const Net& net = problem.nets[change.net];
            if (change.may_shrink) change.box = {net, places};
            added += net.weight * (change.box.length() - boxes[change.net].length());
            change_of[change.net] = NONE;
        }
        return added;
    }

    // A step around where it is, or a jump to something that it is wired to.
    Seat propose(const Unit& unit, int reach) {
        Place around = places[unit.point];
        int choice = random.below(16);
        if (const auto& own = links[unit.point]; choice == 0 && !own.empty()) {
            around = places[own[random.below(own.size())].other];
        } else if (const auto& nets = nets_of[unit.point]; choice == 1 && !nets.empty()) {
            const auto& points = problem.nets[nets[random.below(nets.size())]].points;
            around = places[points[random.below(points.size())]];
        }
        reach *= unit.is_block() ? 4 : 1;
        int site = occupancy.site_near(unit.kind, around.x + random.within(reach),
                                       around.y + random.within(reach), random.below(2));
        int form = random.below(unit.forms);
        Seat free = occupancy.fitting(unit, site, unit.forms > 4 ? 0 : form);
        return free.site == NONE ? Seat{site, form} : free;
    }

    void try_move(int unit, float temperature) {
        departures.clear(), changes.clear();
        Seat seat = propose(problem.units[unit], 1 + random.below(LONGEST_MOVE));
        if (!displace(unit, seat) || !random.accepts(added_cost(), temperature)) return undo();
        for (const Change& change : changes) boxes[change.net] = change.box;
        for (const Departure& it : departures) {
            const Unit& moved = problem.units[it.unit];
            std::copy_n(places.begin() + moved.point, moved.parts, before.begin() + moved.point);
        }
    }

public:
    static constexpr int STEPS = 100;

    Annealing(const Problem& problem, Occupancy& occupancy, Timing& timing, Random& random)
        : problem(problem),
          occupancy(occupancy),
          timing(timing),
          random(random),
          nets_of(problem.points()),
          links(problem.points()),
          urgencies(problem.wires.size()),
          timing_cost(TIMING_SHARE * wire_length(problem, places)),
          change_of(problem.nets.size(), NONE),
          before(places) {
        for (const Net& net : problem.nets) {
            for (int point : net.points) nets_of[point].push_back(int(boxes.size()));
            boxes.emplace_back(net, places);
        }
        for (int y = 0; y < problem.rows; ++y)
            for (int x = 0; x < problem.columns; ++x)
                lateness.push_back(std::exp(distance_ps(x, y) / SOFTNESS_PS));
    }

    void take(int step) {
        float temperature = HOTTEST * std::pow(COLDEST / HOTTEST, float(step) / STEPS);
        weigh_wires();
        for (int sweep = 0; sweep < SWEEPS_A_STEP; ++sweep)
            for (size_t unit = 0; unit < problem.units.size(); ++unit)
                try_move(int(unit), temperature);
    }
};
