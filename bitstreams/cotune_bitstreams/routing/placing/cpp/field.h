// The demand for one resource as an electric charge, whose field pushes cells to where there is
// room.
#pragma once
#include "problem.h"

constexpr int BIN = 2;  // switch boxes, each way

class Grid {
public:
    int width, height;
    std::vector<float> values;

    Grid(int width, int height) : width(width), height(height), values(width * height) {}
    explicit Grid(const Problem& problem)
        : Grid((problem.columns + BIN - 1) / BIN, (problem.rows + BIN - 1) / BIN) {}

    float& at(int x, int y) { return values[y * width + x]; }
    float at(int x, int y) const { return values[y * width + x]; }
    float clamped(int x, int y) const {
        return at(std::clamp(x, 0, width - 1), std::clamp(y, 0, height - 1));
    }

    // Calls `visit` with the four bins around a position, and the share of each.
    template <class Visit>
    void around(Position position, Visit visit) const {
        float x = std::clamp((position.x + 0.5f) / BIN - 0.5f, 0.f, width - 1.001f);
        float y = std::clamp((position.y + 0.5f) / BIN - 0.5f, 0.f, height - 1.001f);
        int bin = int(y) * width + int(x);
        x -= int(x), y -= int(y);
        visit(bin, (1 - x) * (1 - y)), visit(bin + 1, x * (1 - y));
        visit(bin + width, (1 - x) * y), visit(bin + width + 1, x * y);
    }
    void add(Position position, float amount) {
        around(position, [&](int bin, float share) { values[bin] += share * amount; });
    }
    float sample(Position position) const {
        float total = 0;
        around(position, [&](int bin, float share) { total += share * values[bin]; });
        return total;
    }

    Grid operator*(const Grid& right) const {
        Grid product(right.width, height);
        for (int y = 0; y < height; ++y)
            for (int k = 0; k < width; ++k) {
                float factor = at(k, y), *row = &product.at(0, y);
                const float* other = &right.values[k * right.width];
                for (int x = 0; x < right.width; ++x) row[x] += factor * other[x];
            }
        return product;
    }
};

// Poisson's equation with closed edges, by cosine transforms.
class Poisson {
    Grid across, across_back, down, down_back;

    static Grid cosines(int size, bool transposed) {
        Grid basis(size, size);
        for (int wave = 0; wave < size; ++wave)
            for (int at = 0; at < size; ++at)
                (transposed ? basis.at(wave, at) : basis.at(at, wave)) = float(
                    std::sqrt((wave ? 2. : 1.) / size) * std::cos(M_PI * wave * (at + 0.5) / size));
        return basis;
    }

public:
    explicit Poisson(const Grid& shape)
        : across(cosines(shape.width, true)),
          across_back(cosines(shape.width, false)),
          down(cosines(shape.height, false)),
          down_back(cosines(shape.height, true)) {}

    // The potential's slope.
    Pair<Grid> slope(const Grid& charge) const {
        Grid waves = down * charge * across;
        for (int y = 0; y < waves.height; ++y)
            for (int x = 0; x < waves.width; ++x) {
                float u = float(M_PI) * x / waves.width, v = float(M_PI) * y / waves.height;
                waves.at(x, y) *= x || y ? 1 / (u * u + v * v) : 0;
            }
        Grid potential = down_back * waves * across_back;
        Pair<Grid> slope{potential, potential};
        for (int y = 0; y < waves.height; ++y)
            for (int x = 0; x < waves.width; ++x) {
                slope.x.at(x, y) = (potential.clamped(x + 1, y) - potential.clamped(x - 1, y)) / 2;
                slope.y.at(x, y) = (potential.clamped(x, y + 1) - potential.clamped(x, y - 1)) / 2;
            }
        return slope;
    }
};

// The wire that passes each switch box, with each net's spread evenly over its box.
template <class T>
Grid wire_density(const Problem& problem, const std::vector<Pair<T>>& at) {
    constexpr float PIN_LENGTH = 0.5f;
    Grid density(problem), steps(density.width + 1, density.height + 1);
    for (const Net& net : problem.nets) {
        Box<T> box(net, at);
        auto bin = [](T place, int bins) {
            return std::clamp(int((place + 0.5f) / BIN), 0, bins - 1);
        };
        int left = bin(box.left, density.width), right = bin(box.right, density.width) + 1;
        int top = bin(box.top, density.height), bottom = bin(box.bottom, density.height) + 1;
        float length = net.weight * box.length() + PIN_LENGTH * net.points.size();
        float each = length / (BIN * BIN * (right - left) * (bottom - top));
        steps.at(left, top) += each, steps.at(right, bottom) += each;
        steps.at(right, top) -= each, steps.at(left, bottom) -= each;
    }
    for (int y = 0; y < density.height; ++y) {
        float row = 0;
        for (int x = 0; x < density.width; ++x)
            density.at(x, y) = (row += steps.at(x, y)) + (y ? density.at(x, y - 1) : 0);
    }
    return density;
}
