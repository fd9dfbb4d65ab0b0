// What is to be placed, as problem.py writes it. Places are in columns and rows of switch boxes.
#pragma once
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <istream>
#include <vector>

enum Kind { SLICE, MEMORY_SLICE, DSP, RAM, KINDS };
constexpr int NONE = -1;
// A column has fewer wires across it than a row has.
constexpr float COLUMN_COST = 1.4f;

template <class T>
struct Pair {
    T x, y;
};
using Place = Pair<int16_t>;
using Position = Pair<float>;     // between places
using Keys = std::array<int, 3>;  // 0 agrees with any

struct Site {
    int kind;
    Place place;
    int above;  // the next site of a chain

    bool takes(int wanted) const {
        return kind == wanted || (kind == MEMORY_SLICE && wanted == SLICE);
    }
};

struct Unit {
    int kind, parts, forms;
    int point;                     // of its first part
    std::vector<uint32_t> claims;  // by form, then by part

    uint32_t claim(int form, int part) const { return claims[form * parts + part]; }
    bool is_block() const { return kind >= DSP; }
};

struct Net {
    std::vector<int> points;
    float weight;  // a tree through them all, in half perimeters of their box
};

struct Cell {
    float launch_ps;
    bool is_fast;  // on the fast clock, or behind a register that is
};

struct Wire {
    int driver, sink;  // cells
    int start, end;    // points
    float sink_ps;     // through the sink, or before its clock
    bool ends_path, is_direct;
    int loads;  // of its net
};

struct Problem {
    std::vector<Site> sites;
    std::vector<Unit> units;
    std::vector<Keys> keys;    // of each part
    std::vector<int> owners;   // the unit of each part
    std::vector<Place> fixed;  // the points behind the parts
    std::vector<Net> nets;
    std::vector<Cell> cells;
    std::vector<Wire> wires;
    int columns = 0, rows = 0;

    explicit Problem(std::istream& in) {
        auto next = [&] {
            int value = 0;
            in >> value;
            return value;
        };
        auto place = [&] { return Place{int16_t(next()), int16_t(next())}; };
        sites.resize(next());
        for (Site& site : sites) {
            site = {next(), place(), next()};
            columns = std::max(columns, site.place.x + 1), rows = std::max(rows, site.place.y + 1);
        }
        units.resize(next());
        for (Unit& unit : units) {
            unit = {next(), next(), next(), parts(), {}};
            for (int part = 0; part < unit.parts; ++part) keys.push_back({next(), next(), next()});
            owners.resize(keys.size(), int(&unit - units.data()));
            unit.claims.resize(unit.forms * unit.parts);
            std::generate(unit.claims.begin(), unit.claims.end(), next);
        }
        fixed.resize(next());
        std::generate(fixed.begin(), fixed.end(), place);
        nets.resize(next());
        for (Net& net : nets) {
            net.points.resize(next());
            std::generate(net.points.begin(), net.points.end(), next);
            net.weight = std::max(1.f, 0.15f + 0.41f * std::sqrt(float(net.points.size())));
        }
        cells.resize(next());
        for (Cell& cell : cells) cell = {float(next()), bool(next())};
        wires.resize(next());
        for (Wire& wire : wires)
            wire = {next(),        next(),       next(),       next(),
                    float(next()), bool(next()), bool(next()), next()};
    }

    int parts() const { return int(keys.size()); }
    int points() const { return int(keys.size() + fixed.size()); }
};

template <class T>
struct Box {
    T left, right, top, bottom;

    Box() = default;
    Box(const Net& net, const std::vector<Pair<T>>& at) {
        left = right = at[net.points[0]].x, top = bottom = at[net.points[0]].y;
        for (int point : net.points) include(at[point]);
    }
    void include(Pair<T> at) {
        left = std::min(left, at.x), right = std::max(right, at.x);
        top = std::min(top, at.y), bottom = std::max(bottom, at.y);
    }
    bool touches(Pair<T> at) const {
        return at.x == left || at.x == right || at.y == top || at.y == bottom;
    }
    float length() const { return COLUMN_COST * (right - left) + (bottom - top); }
};

template <class T>
double wire_length(const Problem& problem, const std::vector<Pair<T>>& at) {
    double total = 0;
    for (const Net& net : problem.nets) total += net.weight * Box<T>(net, at).length();
    return total;
}

// xorshift64*, so that a seed means the same with every standard library.
class Random {
    uint64_t state;

    uint32_t next() {
        state ^= state >> 12, state ^= state << 25, state ^= state >> 27;
        return uint32_t(state * 0x2545F4914F6CDD1D >> 32);
    }

public:
    explicit Random(uint64_t seed) : state(0x9E3779B97F4A7C15 * (2 * seed + 1)) {}
    int below(size_t limit) { return int(uint64_t(next()) * limit >> 32); }
    int within(int reach) { return below(2 * reach + 1) - reach; }
    float fraction() { return float(next() >> 8) / (1 << 24); }
    bool accepts(float added_cost, float temperature) {
        return added_cost <= -temperature * std::log(1 - fraction());
    }
};
