"""Finds each point's nearest centre, without the points-by-centres array that NumPy would build."""

import numpy as np

import tilewright as tw

nearest = tw.compile("""
kernel nearest<T>(Points: T[N, D], Centres: T[K, D]) -> Label {
  Label[n] = argmin[k](sum[d]((Points[n, d] - Centres[k, d]) ** 2))
}
""")

centres = np.array([[0, 0], [10, 0], [0, 10]], np.float32)
points = np.array([[9, 1], [1, 1], [2, 8], [7, -3]], np.float32)
print(nearest(points, centres))
