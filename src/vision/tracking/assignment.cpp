#include "vision/tracking/assignment.h"

#include <algorithm>
#include <cmath>

namespace junco::vision {

std::vector<int> best_assignment(std::span<const float> gains, int rows, int columns) {
  // Extra columns without any gain give every row a partner. One more holds the row that is being added.
  const int width = std::max(rows, columns);
  const auto gain = [&](int row, int column) {
    const float value = column < columns ? gains[size_t{1} * row * columns + column] : 0;
    return value > 0 ? value : 0;
  };
  std::vector<double> row_potential(rows);
  std::vector<double> column_potential(width + 1);
  std::vector<int> owner(width + 1, -1);
  std::vector<int> previous(width);
  for (int added = 0; added < rows; ++added) {
    // Dijkstra's search for the cheapest chain of reassignments that ends in a free column.
    std::vector<double> slack(width, INFINITY);
    std::vector<bool> is_reached(width + 1);
    int column = width;
    for (owner[column] = added; owner[column] >= 0;) {
      is_reached[column] = true;
      const int row = owner[column];
      int nearest = -1;
      for (int other = 0; other < width; ++other) {
        if (is_reached[other]) continue;
        if (const double cost = -gain(row, other) - row_potential[row] - column_potential[other]; cost < slack[other]) {
          slack[other] = cost;
          previous[other] = column;
        }
        if (nearest < 0 || slack[other] < slack[nearest]) nearest = other;
      }
      const double step = slack[nearest];
      for (int other = 0; other <= width; ++other) {
        if (is_reached[other]) {
          row_potential[owner[other]] += step;
          column_potential[other] -= step;
        } else {
          slack[other] -= step;
        }
      }
      column = nearest;
    }
    for (; column != width; column = previous[column]) owner[column] = owner[previous[column]];
  }
  std::vector<int> chosen(rows, -1);
  for (int column = 0; column < columns; ++column) {
    if (owner[column] >= 0 && gain(owner[column], column) > 0) chosen[owner[column]] = column;
  }
  return chosen;
}

}  // namespace junco::vision
