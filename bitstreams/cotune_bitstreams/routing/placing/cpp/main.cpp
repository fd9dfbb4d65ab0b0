// Usage: placer PROBLEM SOLUTION SEED. Each unit gets a line: its form, and the site of each part.
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "annealing.h"
#include "spreading.h"

static void write_solution(const Problem& problem, const Occupancy& occupancy, std::ostream&& out) {
    for (size_t unit = 0; unit < problem.units.size(); ++unit) {
        Seat seat = occupancy.seats[unit];
        out << seat.form;
        for (int part = 0; part < problem.units[unit].parts; ++part) {
            out << ' ' << seat.site;
            seat.site = problem.sites[seat.site].above;
        }
        out << '\n';
    }
}

static void report(int percent) { std::printf("%d%%\n", percent), std::fflush(stdout); }

int main(int, char** arguments) try {
    std::ifstream in(arguments[1]);
    Problem problem(in);
    Random random(std::atoll(arguments[3]));
    Occupancy occupancy(problem);
    Timing timing(problem);
    report(0);
    Spreading(problem, occupancy, timing, random).run();
    Annealing annealing(problem, occupancy, timing, random);
    for (int step = 0; step < Annealing::STEPS; ++step) {
        annealing.take(step);
        report(100 * (step + 1) / Annealing::STEPS);
    }
    write_solution(problem, occupancy, std::ofstream(arguments[2]));
} catch (const NoRoom& error) {
    std::puts(error.what());
    return 1;
}
