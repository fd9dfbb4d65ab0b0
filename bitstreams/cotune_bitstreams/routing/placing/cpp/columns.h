// Deals the DSPs or the block RAMs to their columns, so that their squared displacements are least.
// Taking the nearest free sites in turn would leave gaps too short for the last cascades.
#pragma once
#include "problem.h"

class Columns {
    struct Block {
        int unit;
        float size;  // in sites
        Position wanted;
    };
    struct Column {
        std::vector<Place> places;  // upwards
        std::vector<Block> blocks;
        float cost = 0;
    };
    std::vector<Column> columns;

    // Where each block starts, in sites from the bottom. Blocks that would overlap move as one.
    static std::vector<float> pack(Column& column) {
        struct Run {
            int blocks;
            float starts, size, start;  // `starts` sums the start that each block would give it
        };
        auto& blocks = column.blocks;
        std::stable_sort(blocks.begin(), blocks.end(), [&](const Block& a, const Block& b) {
            return level(column, a) + a.size / 2 < level(column, b) + b.size / 2;
        });
        std::vector<Run> runs;
        for (const Block& block : blocks) {
            Run run{1, level(column, block), block.size, 0};
            while (true) {
                run.start = std::max(
                    std::min(std::round(run.starts / run.blocks), column.places.size() - run.size),
                    0.f);
                if (runs.empty() || runs.back().start + runs.back().size <= run.start) break;
                const Run& below = runs.back();
                run = {below.blocks + run.blocks,
                       below.starts + run.starts - run.blocks * below.size, below.size + run.size,
                       0};
                runs.pop_back();
            }
            runs.push_back(run);
        }
        std::vector<float> starts;
        for (Run run : runs)
            for (; run.blocks--; run.start += blocks[starts.size() - 1].size)
                starts.push_back(run.start);
        return starts;
    }
    static float pitch(const Column& column) {
        return std::max(1.f, (column.places.front().y - column.places.back().y) /
                                 std::max(column.places.size() - 1.f, 1.f));
    }
    static float level(const Column& column, const Block& block) {
        return (column.places[0].y - block.wanted.y) / pitch(column);
    }

    static void judge(Column& column) {
        constexpr float OVERFULL = 1e6f;
        std::vector<float> starts = pack(column);
        float taken = 0;
        column.cost = 0;
        for (size_t number = 0; number < starts.size(); ++number) {
            const Block& block = column.blocks[number];
            float across = COLUMN_COST * (block.wanted.x - column.places[0].x);
            float along = pitch(column) * (starts[number] - level(column, block));
            column.cost += block.size * (across * across + along * along), taken += block.size;
        }
        column.cost += OVERFULL * std::max(taken - column.places.size(), 0.f);
    }

public:
    Columns(const Problem& problem, int kind) {
        std::vector<char> is_above(problem.sites.size());
        for (const Site& site : problem.sites)
            if (site.above != NONE) is_above[site.above] = true;
        for (int lowest = 0; lowest < int(problem.sites.size()); ++lowest) {
            if (problem.sites[lowest].kind != kind || is_above[lowest]) continue;
            auto& places = columns.emplace_back().places;
            for (int site = lowest; site != NONE; site = problem.sites[site].above)
                places.push_back(problem.sites[site].place);
        }
    }

    void add(int unit, float size, Position wanted) {
        auto distance = [&](const Column& it) { return std::abs(it.places[0].x - wanted.x); };
        auto nearer = [&](const Column& a, const Column& b) { return distance(a) < distance(b); };
        std::min_element(columns.begin(), columns.end(), nearer)
            ->blocks.push_back({unit, size, wanted});
    }

    // By annealing: a block goes to another column, and up to two come back. `at` is by unit.
    void deal(Random& random, std::vector<Position>& at) {
        constexpr int TRIES = 200'000;
        constexpr float HOTTEST = 1000, COLDEST = 1;
        auto send = [&](Column& from, Column& to) {
            if (from.blocks.empty()) return;
            auto block = from.blocks.begin() + random.below(from.blocks.size());
            to.blocks.push_back(*block), from.blocks.erase(block);
        };
        std::for_each(columns.begin(), columns.end(), judge);
        for (int tried = 0; tried < TRIES; ++tried) {
            Column &one = columns[random.below(columns.size())],
                   &other = columns[random.below(columns.size())];
            if (&one == &other || one.blocks.empty()) continue;
            Column a = one, b = other;
            send(a, b);
            for (int back = random.below(3); back--;) send(b, a);
            judge(a), judge(b);
            float temperature = HOTTEST * std::pow(COLDEST / HOTTEST, float(tried) / TRIES);
            if (random.accepts(a.cost + b.cost - one.cost - other.cost, temperature))
                one = a, other = b;
        }
        for (Column& column : columns) {
            std::vector<float> starts = pack(column);
            for (size_t number = 0; number < starts.size(); ++number) {
                Place place =
                    column.places[std::min(size_t(starts[number]), column.places.size() - 1)];
                at[column.blocks[number].unit] = {float(place.x), float(place.y)};
            }
        }
    }
};
