// Counts the points that stay in the Mandelbrot set.

#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static int escape_time(double re, double im) {
    double x = 0, y = 0;
    int steps = 0;
    while (steps < 500 && x * x + y * y < 4) {
        double next = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next;
        steps++;
    }
    return steps;
}

int main(int argc, char **argv) {
    int size = argc > 1 ? atoi(argv[1]) : 500;
    long inside = 0;
    for (int row = 0; row < size; row++) {
        for (int column = 0; column < size; column++)
            inside += escape_time(3.0 * column / size - 2, 2.0 * row / size - 1) == 500;
    }
    printf("%ld points are inside\n", inside);
}
