// The slack of every wire, from estimated delays.
#pragma once
#include "problem.h"

// Fitted to routed designs: the first few switch boxes cost the most.
inline float distance_ps(float columns, float rows) {
    float distance = 2.45f * std::abs(columns) + 2 * std::abs(rows);
    return 14 * distance + 18 * std::min(distance, 16.f);
}

class Timing {
    static constexpr float SHORTEST_PS = 300, DIRECT_PS = 30, LOAD_PS = 40;
    const Problem& problem;
    std::vector<int> order;  // of the wires, each behind those that feed it
    std::vector<float> ratios, arrivals, dues, delays;

public:
    std::vector<float> slacks;  // against `period_ps`
    float period_ps = 0;        // the shortest that the system's clock can have

    explicit Timing(const Problem& problem)
        : problem(problem), ratios(problem.wires.size(), 1), delays(ratios), slacks(ratios) {
        std::vector<Cell> cells = problem.cells;
        std::vector<std::vector<int>> outputs(cells.size());
        std::vector<int> waiting(cells.size()), ready;
        for (const Wire& wire : problem.wires) {
            outputs[wire.driver].push_back(int(&wire - problem.wires.data()));
            waiting[wire.sink] += !wire.ends_path;
        }
        for (size_t cell = 0; cell < cells.size(); ++cell)
            if (!waiting[cell]) ready.push_back(int(cell));
        for (size_t done = 0; done < ready.size(); ++done)
            for (int number : outputs[ready[done]]) {
                const Wire& wire = problem.wires[number];
                order.push_back(number);
                ratios[number] =
                    1 + (cells[wire.driver].is_fast || problem.cells[wire.sink].is_fast);
                if (wire.ends_path) continue;
                cells[wire.sink].is_fast |= cells[wire.driver].is_fast;
                if (!--waiting[wire.sink]) ready.push_back(wire.sink);
            }
    }

    template <class T>
    void analyse(const std::vector<Pair<T>>& at) {
        arrivals.clear();
        for (const Cell& cell : problem.cells) arrivals.push_back(cell.launch_ps);
        period_ps = 1;
        for (int number : order) {
            const Wire& wire = problem.wires[number];
            Pair<T> start = at[wire.start], end = at[wire.end];
            float own = SHORTEST_PS + LOAD_PS * std::sqrt(float(wire.loads));
            own = wire.is_direct ? DIRECT_PS : own + distance_ps(start.x - end.x, start.y - end.y);
            float arrival = arrivals[wire.driver] + (delays[number] = own + wire.sink_ps);
            float& latest = wire.ends_path ? period_ps : arrivals[wire.sink];
            latest = std::max(latest, arrival * (wire.ends_path ? ratios[number] : 1));
        }
        dues.assign(arrivals.size(), 2 * period_ps);
        std::fill(slacks.begin(), slacks.end(), period_ps);
        for (auto number = order.rbegin(); number != order.rend(); ++number) {
            const Wire& wire = problem.wires[*number];
            float due = wire.ends_path ? period_ps / ratios[*number] : dues[wire.sink];
            dues[wire.driver] = std::min(dues[wire.driver], due -= delays[*number]);
            slacks[*number] = due - arrivals[wire.driver];
        }
    }
};
