"""The vector unit: a subset of Zve32x and Zve32f."""
