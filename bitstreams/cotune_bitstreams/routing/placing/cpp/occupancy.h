// Which units lie in which sites. Every state that it allows is legal.
#pragma once
#include <stdexcept>

#include "problem.h"

struct NoRoom : std::runtime_error {
    NoRoom() : runtime_error("the chip has no room for the design") {}
};

struct Seat {
    int site = NONE, form = 0;  // the site of a unit's first part
};

class Occupancy {
    static constexpr int MOST_TENANTS = 13;  // four LUTs, eight flip-flops and a carry chain
    struct Tenant {
        int point;
        uint32_t claims;
    };
    struct Holding {
        uint32_t claims = 0;
        Keys keys{};
        int count = 0;
        Tenant tenants[MOST_TENANTS];
    };

    const Problem& problem;
    std::vector<Holding> holdings;
    std::vector<std::vector<int>> sites_at;                      // by place
    std::vector<Place> spiral;                                   // offsets, nearest first
    std::array<std::vector<std::array<int, 2>>, KINDS> nearest;  // two sites, by kind and place

    static bool agree(const Keys& a, const Keys& b) {
        for (size_t key = 0; key < a.size(); ++key)
            if (a[key] && b[key] && a[key] != b[key]) return false;
        return true;
    }
    void take(Holding& holding, Tenant tenant) const {
        holding.claims |= tenant.claims;
        for (size_t key = 0; key < holding.keys.size(); ++key)
            holding.keys[key] = std::max(holding.keys[key], problem.keys[tenant.point][key]);
    }
    // Calls `visit` with each site and its distance, nearest first, until it returns true.
    template <class Visit>
    void search(Place from, Visit visit) const {
        for (Place offset : spiral) {
            int x = from.x + offset.x, y = from.y + offset.y;
            if (x < 0 || y < 0 || x >= problem.columns || y >= problem.rows) continue;
            for (int site : sites_at[y * problem.columns + x])
                if (visit(site, length(offset))) return;
        }
    }
    static float length(Place offset) { return std::hypot(COLUMN_COST * offset.x, offset.y); }

public:
    std::vector<Seat> seats;    // of each unit
    std::vector<Place> places;  // of each point

    explicit Occupancy(const Problem& problem)
        : problem(problem),
          holdings(problem.sites.size()),
          sites_at(problem.columns * problem.rows),
          seats(problem.units.size()),
          places(problem.parts()) {
        places.insert(places.end(), problem.fixed.begin(), problem.fixed.end());
        for (const Site& site : problem.sites)
            sites_at[site.place.y * problem.columns + site.place.x].push_back(
                int(&site - problem.sites.data()));
        for (int x = -problem.columns; x <= problem.columns; ++x)
            for (int y = -problem.rows; y <= problem.rows; ++y)
                spiral.push_back({int16_t(x), int16_t(y)});
        std::stable_sort(spiral.begin(), spiral.end(),
                         [](Place a, Place b) { return length(a) < length(b); });
        for (int kind = 0; kind < KINDS; ++kind)
            for (int16_t y = 0; y < problem.rows; ++y)
                for (int16_t x = 0; x < problem.columns; ++x) {
                    size_t found = 0;
                    auto& two = nearest[kind].emplace_back();
                    search({x, y}, [&](int site, float) {
                        if (problem.sites[site].takes(kind)) two[found++] = site;
                        return found == two.size();
                    });
                }
    }

    int site_near(int kind, int x, int y, int choice) const {
        x = std::clamp(x, 0, problem.columns - 1), y = std::clamp(y, 0, problem.rows - 1);
        return nearest[kind][y * problem.columns + x][choice];
    }

    bool fits(const Unit& unit, Seat seat) const {
        for (int part = 0, site = seat.site; part < unit.parts;
             ++part, site = problem.sites[site].above) {
            if (site == NONE || holdings[site].claims & unit.claim(seat.form, part)) return false;
            if (!agree(holdings[site].keys, problem.keys[unit.point + part])) return false;
        }
        return true;
    }

    // The first form from `form` on, round about, that fits the site.
    Seat fitting(const Unit& unit, int site, int form = 0) const {
        for (int tried = 0; tried < unit.forms; ++tried)
            if (Seat seat{site, (form + tried) % unit.forms}; fits(unit, seat)) return seat;
        return {};
    }

    // Adds the units that are in the way. Returns false if the column ends too soon.
    bool find_obstacles(const Unit& unit, Seat seat, std::vector<int>& found) const {
        for (int part = 0, site = seat.site; part < unit.parts;
             ++part, site = problem.sites[site].above) {
            if (site == NONE) return false;
            const Holding& holding = holdings[site];
            const Keys& keys = problem.keys[unit.point + part];
            bool all_agree = agree(holding.keys, keys);
            for (const Tenant* it = holding.tenants; it != holding.tenants + holding.count; ++it)
                if (it->claims & unit.claim(seat.form, part) ||
                    !(all_agree || agree(problem.keys[it->point], keys)))
                    if (int owner = problem.owners[it->point];
                        !std::count(found.begin(), found.end(), owner))
                        found.push_back(owner);
        }
        return true;
    }

    void put(int number, Seat seat) {
        const Unit& unit = problem.units[number];
        for (int part = 0, site = seat.site; part < unit.parts;
             ++part, site = problem.sites[site].above) {
            Holding& holding = holdings[site];
            take(holding, holding.tenants[holding.count++] = {unit.point + part,
                                                              unit.claim(seat.form, part)});
            places[unit.point + part] = problem.sites[site].place;
        }
        seats[number] = seat;
    }

    void lift(int number) {
        const Unit& unit = problem.units[number];
        for (int part = 0, site = seats[number].site; part < unit.parts;
             ++part, site = problem.sites[site].above) {
            Holding& holding = holdings[site];
            auto is_own = [&](Tenant it) { return it.point == unit.point + part; };
            *std::find_if(holding.tenants, holding.tenants + holding.count, is_own) =
                holding.tenants[holding.count - 1];
            holding.claims = 0, holding.keys = {}, --holding.count;
            std::for_each_n(holding.tenants, holding.count, [&](Tenant it) { take(holding, it); });
        }
        seats[number] = {};
    }

    // Flip-flops go a little further to join their like, and so leave whole slices to others.
    void put_near(int number, Position wanted) {
        constexpr float DETOUR = 1.5f;
        const Unit& unit = problem.units[number];
        Seat best;
        float least = INFINITY;
        search({int16_t(std::lround(wanted.x)), int16_t(std::lround(wanted.y))},
               [&](int site, float distance) {
                   if (distance >= least) return true;
                   Seat seat = problem.sites[site].takes(unit.kind) ? fitting(unit, site) : Seat{};
                   float cost =
                       distance + DETOUR * (holdings[site].keys[1] < problem.keys[unit.point][1]);
                   if (seat.site != NONE && cost < least) best = seat, least = cost;
                   return false;
               });
        if (best.site == NONE) throw NoRoom();
        put(number, best);
    }
};
