"""The loops that both compilers are given. `prange` stands where it serves Numba best; to Tilewright it is `range`."""

import math
from typing import Any

import numpy as np

Array = Any
prange = range


def saxpy(alpha: float, x: Array, y: Array) -> None:
    for i in prange(x.shape[0]):
        y[i] += alpha * x[i]


def dot(x: Array, y: Array) -> Any:
    total = 0.0
    for i in prange(len(x)):
        total += x[i] * y[i]
    return total


def matmul(a: Array, b: Array, c: Array) -> None:
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def matmul_rows(a: Array, b: Array, c: Array) -> None:
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def matvec(a: Array, x: Array, y: Array) -> None:
    for i in prange(a.shape[0]):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j] * x[j]
        y[i] = total


def transpose(a: Array, out: Array) -> None:
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[j, i]


def nbody(position: Array, mass: Array, velocity: Array, dt: float) -> None:
    n = position.shape[0]
    for i in prange(n):
        ax = ay = az = 0.0
        for j in range(n):
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            inverse = 1.0 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
            pull = mass[j] * inverse * inverse * inverse
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        velocity[i, 0] += dt * ax
        velocity[i, 1] += dt * ay
        velocity[i, 2] += dt * az


def potential(x: Array, y: Array, charge: Array) -> Any:
    energy = 0.0
    for i in prange(len(x)):
        for j in range(len(x)):
            if i != j:
                energy += charge[i] * charge[j] / math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
    return energy


def black_scholes(price: Array, strike: Array, years: Array, call: Array, put: Array, rate: float, vol: float) -> None:
    for i in prange(len(price)):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(price[i] / strike[i]) + (rate + 0.5 * vol * vol) * years[i]) / spread
        d2 = d1 - spread
        n1 = 0.5 + 0.5 * math.erf(d1 / math.sqrt(2.0))
        n2 = 0.5 + 0.5 * math.erf(d2 / math.sqrt(2.0))
        discounted = strike[i] * math.exp(-rate * years[i])
        call[i] = price[i] * n1 - discounted * n2
        put[i] = discounted * (1 - n2) - price[i] * (1 - n1)


def mandelbrot(counts: Array, limit: int) -> None:
    height, width = counts.shape
    for row in prange(height):
        for column in range(width):
            cr = -2.0 + 3.0 * column / width
            ci = -1.5 + 3.0 * row / height
            zr = zi = 0.0
            count = 0
            for _ in range(limit):
                if zr * zr + zi * zi > 4.0:
                    break
                zr, zi = zr * zr - zi * zi + cr, 2.0 * zr * zi + ci
                count += 1
            counts[row, column] = count


def dft(real: Array, imaginary: Array, out_real: Array, out_imaginary: Array) -> None:
    n = len(real)
    for k in prange(n):
        sum_real = sum_imaginary = 0.0
        for t in range(n):
            angle = 2 * math.pi * t * k / n
            sum_real += real[t] * math.cos(angle) + imaginary[t] * math.sin(angle)
            sum_imaginary += imaginary[t] * math.cos(angle) - real[t] * math.sin(angle)
        out_real[k] = sum_real
        out_imaginary[k] = sum_imaginary


def jacobi(a: Array, b: Array, steps: int) -> None:
    n, m = a.shape
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                a[i, j] = 0.25 * (b[i - 1, j] + b[i + 1, j] + b[i, j - 1] + b[i, j + 1])


def convolve(image: Array, weights: Array, out: Array) -> None:
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            for u in range(weights.shape[0]):
                for v in range(weights.shape[1]):
                    total += image[i + u, j + v] * weights[u, v]
            out[i, j] = total


def blur(image: Array, out: Array, radius: int) -> None:
    height, width = image.shape
    for i in prange(height):
        for j in range(width):
            total = 0.0
            count = 0
            for u in range(-radius, radius + 1):
                for v in range(-radius, radius + 1):
                    if 0 <= i + u < height and 0 <= j + v < width:
                        total += image[i + u, j + v]
                        count += 1
            out[i, j] = total / count


def blur_clamped(image: Array, weights: Array, out: Array) -> None:
    height, width = image.shape
    radius = weights.shape[0] // 2
    for i in prange(height):
        for j in range(width):
            total = 0.0
            for u in range(-radius, radius + 1):
                for v in range(-radius, radius + 1):
                    row = min(max(i + u, 0), height - 1)
                    column = min(max(j + v, 0), width - 1)
                    total += image[row, column] * weights[u + radius, v + radius]
            out[i, j] = total


def sobel(a: Array, out: Array) -> None:
    for i in prange(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            gx = (
                a[i - 1, j + 1]
                + 2 * a[i, j + 1]
                + a[i + 1, j + 1]
                - a[i - 1, j - 1]
                - 2 * a[i, j - 1]
                - a[i + 1, j - 1]
            )
            gy = (
                a[i + 1, j - 1]
                + 2 * a[i + 1, j]
                + a[i + 1, j + 1]
                - a[i - 1, j - 1]
                - 2 * a[i - 1, j]
                - a[i - 1, j + 1]
            )
            out[i, j] = math.sqrt(gx * gx + gy * gy)


def life(board: Array, out: Array) -> None:
    n, m = board.shape
    for i in prange(n):
        for j in range(m):
            neighbours = 0
            for u in range(-1, 2):
                for v in range(-1, 2):
                    neighbours += int(board[(i + u) % n, (j + v) % m])
            # The count includes the cell itself.
            if neighbours == 3 or (neighbours == 4 and board[i, j]):
                out[i, j] = 1
            else:
                out[i, j] = 0


def grayscale(image: Array, gray: Array) -> None:
    for i in prange(image.shape[0]):
        for j in range(image.shape[1]):
            gray[i, j] = int(0.299 * image[i, j, 0] + 0.587 * image[i, j, 1] + 0.114 * image[i, j, 2])


def distances(points: Array) -> Any:
    n, dimensions = points.shape
    out = np.empty((n, n), points.dtype)
    for i in prange(n):
        for j in range(n):
            total = 0.0
            for k in range(dimensions):
                difference = points[i, k] - points[j, k]
                total += difference * difference
            out[i, j] = math.sqrt(total)
    return out


def nearest_centre(points: Array, centres: Array, labels: Array) -> None:
    for i in prange(points.shape[0]):
        best = 1e30
        label = -1
        for c in range(centres.shape[0]):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[c, k]) ** 2
            if distance < best:
                best = distance
                label = c
        labels[i] = label


def histogram(x: Array, counts: Array, low: float, high: float) -> None:
    bins = len(counts)
    for i in range(len(x)):
        position = int((x[i] - low) / (high - low) * bins)
        if 0 <= position < bins:
            counts[position] += 1


def sparse_matvec(starts: Array, columns: Array, values: Array, x: Array, y: Array) -> None:
    for row in prange(len(y)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


def softmax(x: Array, out: Array) -> None:
    rows, columns = x.shape
    for i in prange(rows):
        largest = x[i, 0]
        for j in range(1, columns):
            if x[i, j] > largest:
                largest = x[i, j]
        total = 0.0
        for j in range(columns):
            out[i, j] = math.exp(x[i, j] - largest)
            total += out[i, j]
        for j in range(columns):
            out[i, j] /= total


def layer_norm(x: Array, gain: Array, out: Array) -> None:
    rows, columns = x.shape
    for i in prange(rows):
        mean = 0.0
        for j in range(columns):
            mean += x[i, j]
        mean /= columns
        variance = 0.0
        for j in range(columns):
            variance += (x[i, j] - mean) ** 2
        scale = 1.0 / math.sqrt(variance / columns + 1e-5)
        for j in range(columns):
            out[i, j] = (x[i, j] - mean) * scale * gain[j]


def row_argmax(x: Array, positions: Array) -> None:
    for i in prange(x.shape[0]):
        best = x[i, 0]
        position = 0
        for j in range(1, x.shape[1]):
            if x[i, j] > best:
                best = x[i, j]
                position = j
        positions[i] = position


def argmax(x: Array) -> Any:
    best = -math.inf
    position = -1
    for i in range(len(x)):
        if x[i] > best:
            best = x[i]
            position = i
    return position


def moments(x: Array) -> Any:
    total = squares = 0.0
    lowest, highest = math.inf, -math.inf
    for i in prange(len(x)):
        value = x[i]
        total += value
        squares += value * value
        lowest = min(lowest, value)
        highest = max(highest, value)
    return total, squares, lowest, highest


def monte_carlo(x: Array, y: Array) -> Any:
    inside = 0
    for i in prange(len(x)):
        if x[i] * x[i] + y[i] * y[i] <= 1.0:
            inside += 1
    return 4.0 * inside / len(x)


def integrate(n: int) -> Any:
    total = 0.0
    for i in prange(n):
        x = (i + 0.5) / n
        total += 4.0 / (1.0 + x * x)
    return total / n


def prefix_sum(x: Array, out: Array) -> None:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        out[i] = total


def smooth_rows(x: Array, out: Array, weight: float) -> None:
    for i in prange(x.shape[0]):
        level = x[i, 0]
        for j in range(x.shape[1]):
            level += weight * (x[i, j] - level)
            out[i, j] = level


def polynomial(coefficients: Array, x: Array, out: Array) -> None:
    for i in prange(len(x)):
        value = 0.0
        for k in range(len(coefficients) - 1, -1, -1):
            value = value * x[i] + coefficients[k]
        out[i] = value


def bounce(x: Array, v: Array, dt: float) -> None:
    for i in prange(len(x)):
        x[i] += v[i] * dt
        if x[i] < 0:
            x[i] = -x[i]
            v[i] = -v[i]
        elif x[i] > 1:
            x[i] = 2 - x[i]
            v[i] = -v[i]


def shortest_paths(d: Array) -> None:
    n = d.shape[0]
    for k in range(n):
        for i in prange(n):
            for j in range(n):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])
