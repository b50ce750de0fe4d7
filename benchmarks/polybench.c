// The loops of polybench.tw in C. A build holds one kernel, chosen by -DKERNEL_name, with its sizes as constants. Each
// outermost loop whose turns are independent, or only add to a common total, has an OpenMP pragma.

#include <math.h>

#define FOR(index, begin, end) for (long index = (begin); index < (end); ++index)
#define PRAGMA(text) _Pragma(#text)
#define PARALLEL(...) PRAGMA(omp parallel for __VA_ARGS__)
// For triangles, whose rows differ in length.
#define PARALLEL_DEALT PARALLEL(schedule(static, 8))
#define VECTOR(name, length) double name[restrict length]
#define MATRIX(name, rows, columns) double name[restrict rows][columns]

static inline int least(int a, int b) { return a < b ? a : b; }
static inline int greatest(int a, int b) { return a > b ? a : b; }

// clang-format off
#if defined(KERNEL_gemm)
void kernel(double alpha, double beta, MATRIX(C, M, N), MATRIX(A, M, K), MATRIX(B, K, N)) {
  PARALLEL() FOR(i, 0, M) {
    FOR(j, 0, N) C[i][j] *= beta;
    FOR(k, 0, K) FOR(j, 0, N) C[i][j] += alpha * A[i][k] * B[k][j];
  }
}

#elif defined(KERNEL_two_mm)
void kernel(double alpha, double beta, MATRIX(T, M, P), MATRIX(A, M, K), MATRIX(B, K, P), MATRIX(C, P, N),
            MATRIX(D, M, N)) {
  PARALLEL() FOR(i, 0, M) FOR(j, 0, P) {
    T[i][j] = 0;
    FOR(k, 0, K) T[i][j] += alpha * A[i][k] * B[k][j];
  }
  PARALLEL() FOR(i, 0, M) FOR(j, 0, N) {
    D[i][j] *= beta;
    FOR(k, 0, P) D[i][j] += T[i][k] * C[k][j];
  }
}

#elif defined(KERNEL_syrk)
void kernel(double alpha, double beta, MATRIX(C, N, N), MATRIX(A, N, K)) {
  PARALLEL_DEALT FOR(i, 0, N) {
    FOR(j, 0, i + 1) C[i][j] *= beta;
    FOR(k, 0, K) FOR(j, 0, i + 1) C[i][j] += alpha * A[i][k] * A[j][k];
  }
}

#elif defined(KERNEL_syr2k)
void kernel(double alpha, double beta, MATRIX(C, N, N), MATRIX(A, N, K), MATRIX(B, N, K)) {
  PARALLEL_DEALT FOR(i, 0, N) {
    FOR(j, 0, i + 1) C[i][j] *= beta;
    FOR(k, 0, K) FOR(j, 0, i + 1) C[i][j] += alpha * A[i][k] * B[j][k] + alpha * B[i][k] * A[j][k];
  }
}

#elif defined(KERNEL_trmm)
void kernel(double alpha, MATRIX(A, M, M), MATRIX(B, M, N)) {
  FOR(i, 0, M) {
    PARALLEL() FOR(j, 0, N) {
      FOR(k, i + 1, M) B[i][j] += A[k][i] * B[k][j];
      B[i][j] *= alpha;
    }
  }
}

#elif defined(KERNEL_symm)
void kernel(double alpha, double beta, MATRIX(C, M, N), MATRIX(A, M, M), MATRIX(B, M, N)) {
  FOR(i, 0, M) {
    PARALLEL() FOR(j, 0, N) {
      double below = 0;
      FOR(k, 0, i) {
        C[k][j] += alpha * B[i][j] * A[i][k];
        below += B[k][j] * A[i][k];
      }
      C[i][j] = beta * C[i][j] + alpha * B[i][j] * A[i][i] + alpha * below;
    }
  }
}

#elif defined(KERNEL_doitgen)
void kernel(double A[restrict R][Q][P], MATRIX(C, P, P)) {
  double fibre[P];
  PARALLEL(private(fibre)) FOR(r, 0, R) FOR(q, 0, Q) {
    FOR(p, 0, P) {
      fibre[p] = 0;
      FOR(s, 0, P) fibre[p] += A[r][q][s] * C[s][p];
    }
    FOR(p, 0, P) A[r][q][p] = fibre[p];
  }
}

#elif defined(KERNEL_covariance)
void kernel(MATRIX(D, N, M), MATRIX(Cov, M, M), VECTOR(Mean, M)) {
  PARALLEL() FOR(j, 0, M) {
    Mean[j] = 0;
    FOR(i, 0, N) Mean[j] += D[i][j];
    Mean[j] /= N;
  }
  PARALLEL() FOR(i, 0, N) FOR(j, 0, M) D[i][j] -= Mean[j];
  PARALLEL_DEALT FOR(i, 0, M) FOR(j, i, M) {
    Cov[i][j] = 0;
    FOR(k, 0, N) Cov[i][j] += D[k][i] * D[k][j];
    Cov[i][j] /= N - 1;
    Cov[j][i] = Cov[i][j];
  }
}

#elif defined(KERNEL_gemver)
void kernel(double alpha, double beta, MATRIX(A, N, N), VECTOR(U1, N), VECTOR(V1, N), VECTOR(U2, N), VECTOR(V2, N),
            VECTOR(W, N), VECTOR(X, N), VECTOR(Y, N), VECTOR(Z, N)) {
  PARALLEL() FOR(i, 0, N) FOR(j, 0, N) A[i][j] = A[i][j] + U1[i] * V1[j] + U2[i] * V2[j];
  PARALLEL() FOR(i, 0, N) FOR(j, 0, N) X[i] = X[i] + beta * A[j][i] * Y[j];
  FOR(i, 0, N) X[i] = X[i] + Z[i];
  PARALLEL() FOR(i, 0, N) FOR(j, 0, N) W[i] = W[i] + alpha * A[i][j] * X[j];
}

#elif defined(KERNEL_gesummv)
void kernel(double alpha, double beta, MATRIX(A, N, N), MATRIX(B, N, N), VECTOR(X, N), VECTOR(Y, N)) {
  PARALLEL() FOR(i, 0, N) {
    double a = 0, b = 0;
    FOR(j, 0, N) {
      a += A[i][j] * X[j];
      b += B[i][j] * X[j];
    }
    Y[i] = alpha * a + beta * b;
  }
}

#elif defined(KERNEL_atax)
void kernel(MATRIX(A, M, N), VECTOR(X, N), VECTOR(Y, N), VECTOR(T, M)) {
  FOR(j, 0, N) Y[j] = 0;
  PARALLEL(reduction(+ : Y[:N])) FOR(i, 0, M) {
    T[i] = 0;
    FOR(j, 0, N) T[i] += A[i][j] * X[j];
    FOR(j, 0, N) Y[j] += A[i][j] * T[i];
  }
}

#elif defined(KERNEL_bicg)
void kernel(MATRIX(A, M, N), VECTOR(S, N), VECTOR(Q, M), VECTOR(P, N), VECTOR(R, M)) {
  FOR(j, 0, N) S[j] = 0;
  PARALLEL(reduction(+ : S[:N])) FOR(i, 0, M) {
    Q[i] = 0;
    FOR(j, 0, N) {
      S[j] += R[i] * A[i][j];
      Q[i] += A[i][j] * P[j];
    }
  }
}

#elif defined(KERNEL_mvt)
void kernel(VECTOR(X1, N), VECTOR(X2, N), VECTOR(Y1, N), VECTOR(Y2, N), MATRIX(A, N, N)) {
  PARALLEL() FOR(i, 0, N) FOR(j, 0, N) X1[i] += A[i][j] * Y1[j];
  PARALLEL() FOR(i, 0, N) FOR(j, 0, N) X2[i] += A[j][i] * Y2[j];
}

#elif defined(KERNEL_trisolv)
void kernel(MATRIX(L, N, N), VECTOR(X, N), VECTOR(B, N)) {
  FOR(i, 0, N) {
    double rest = B[i];
    PARALLEL(reduction(+ : rest)) FOR(j, 0, i) rest -= L[i][j] * X[j];
    X[i] = rest / L[i][i];
  }
}

#elif defined(KERNEL_lu)
void kernel(MATRIX(A, N, N)) {
  FOR(i, 0, N) {
    FOR(j, 0, i) {
      FOR(k, 0, j) A[i][j] -= A[i][k] * A[k][j];
      A[i][j] /= A[j][j];
    }
    PARALLEL() FOR(j, i, N) FOR(k, 0, i) A[i][j] -= A[i][k] * A[k][j];
  }
}

#elif defined(KERNEL_cholesky)
void kernel(MATRIX(A, N, N)) {
  FOR(i, 0, N) {
    FOR(j, 0, i) {
      FOR(k, 0, j) A[i][j] -= A[i][k] * A[j][k];
      A[i][j] /= A[j][j];
    }
    FOR(k, 0, i) A[i][i] -= A[i][k] * A[i][k];
    A[i][i] = sqrt(A[i][i]);
  }
}

#elif defined(KERNEL_gramschmidt)
void kernel(MATRIX(A, M, N), MATRIX(R, N, N), MATRIX(Q, M, N)) {
  FOR(k, 0, N) {
    double squares = 0;
    FOR(i, 0, M) squares += A[i][k] * A[i][k];
    R[k][k] = sqrt(squares);
    FOR(i, 0, M) Q[i][k] = A[i][k] / R[k][k];
    PARALLEL() FOR(j, k + 1, N) {
      R[k][j] = 0;
      FOR(i, 0, M) R[k][j] += Q[i][k] * A[i][j];
      FOR(i, 0, M) A[i][j] -= Q[i][k] * R[k][j];
    }
  }
}

#elif defined(KERNEL_durbin)
void kernel(VECTOR(R, N), VECTOR(Y, N)) {
  static double Z[N];
  double reflection = -R[0], error = 1;
  Y[0] = reflection;
  FOR(k, 1, N) {
    error *= 1 - reflection * reflection;
    double predicted = 0;
    PARALLEL(reduction(+ : predicted)) FOR(i, 0, k) predicted += R[k - 1 - i] * Y[i];
    reflection = -(R[k] + predicted) / error;
    PARALLEL() FOR(i, 0, k) Z[i] = Y[i] + reflection * Y[k - 1 - i];
    PARALLEL() FOR(i, 0, k) Y[i] = Z[i];
    Y[k] = reflection;
  }
}

#elif defined(KERNEL_jacobi1d)
void kernel(VECTOR(A, N), VECTOR(B, N)) {
  FOR(t, 0, STEPS) {
    PARALLEL() FOR(i, 1, N - 1) B[i] = 0.33333 * (A[i - 1] + A[i] + A[i + 1]);
    PARALLEL() FOR(i, 1, N - 1) A[i] = 0.33333 * (B[i - 1] + B[i] + B[i + 1]);
  }
}

#elif defined(KERNEL_jacobi2d)
#define AVERAGE(X) 0.2 * (X[i][j] + X[i][j - 1] + X[i][j + 1] + X[i + 1][j] + X[i - 1][j])
void kernel(MATRIX(A, N, N), MATRIX(B, N, N)) {
  FOR(t, 0, STEPS) {
    PARALLEL() FOR(i, 1, N - 1) FOR(j, 1, N - 1) B[i][j] = AVERAGE(A);
    PARALLEL() FOR(i, 1, N - 1) FOR(j, 1, N - 1) A[i][j] = AVERAGE(B);
  }
}

#elif defined(KERNEL_heat3d)
static inline double curve(double before, double here, double after) { return 0.125 * (after - 2 * here + before); }
#define DIFFUSED(X) \
  curve(X[i - 1][j][k], X[i][j][k], X[i + 1][j][k]) + curve(X[i][j - 1][k], X[i][j][k], X[i][j + 1][k]) + \
  curve(X[i][j][k - 1], X[i][j][k], X[i][j][k + 1]) + X[i][j][k]
void kernel(double A[restrict N][N][N], double B[restrict N][N][N]) {
  FOR(t, 0, STEPS) {
    PARALLEL() FOR(i, 1, N - 1) FOR(j, 1, N - 1) FOR(k, 1, N - 1) B[i][j][k] = DIFFUSED(A);
    PARALLEL() FOR(i, 1, N - 1) FOR(j, 1, N - 1) FOR(k, 1, N - 1) A[i][j][k] = DIFFUSED(B);
  }
}

#elif defined(KERNEL_fdtd2d)
void kernel(MATRIX(Ex, M, N), MATRIX(Ey, M, N), MATRIX(Hz, M, N), VECTOR(Source, STEPS)) {
  FOR(t, 0, STEPS) {
    FOR(j, 0, N) Ey[0][j] = Source[t];
    PARALLEL() FOR(i, 1, M) FOR(j, 0, N) Ey[i][j] -= 0.5 * (Hz[i][j] - Hz[i - 1][j]);
    PARALLEL() FOR(i, 0, M) FOR(j, 1, N) Ex[i][j] -= 0.5 * (Hz[i][j] - Hz[i][j - 1]);
    PARALLEL() FOR(i, 0, M - 1) FOR(j, 0, N - 1) Hz[i][j] -= 0.7 * (Ex[i][j + 1] - Ex[i][j] + Ey[i + 1][j] - Ey[i][j]);
  }
}

#elif defined(KERNEL_seidel2d)
void kernel(MATRIX(A, N, N)) {
  FOR(t, 0, STEPS) FOR(i, 1, N - 1) FOR(j, 1, N - 1) {
    A[i][j] = (A[i - 1][j - 1] + A[i - 1][j] + A[i - 1][j + 1] + A[i][j - 1] + A[i][j] + A[i][j + 1] +
               A[i + 1][j - 1] + A[i + 1][j] + A[i + 1][j + 1]) / 9;
  }
}

#elif defined(KERNEL_adi)
void kernel(double rate, MATRIX(U, N, N), MATRIX(V, N, N), MATRIX(P, N, N), MATRIX(Q, N, N)) {
  FOR(t, 0, STEPS) {
    PARALLEL() FOR(i, 1, N - 1) {
      V[0][i] = 1;
      P[i][0] = 0;
      Q[i][0] = V[0][i];
      FOR(j, 1, N - 1) {
        double pivot = 1 + 2 * rate - rate * P[i][j - 1];
        P[i][j] = rate / pivot;
        Q[i][j] = (rate * U[j][i - 1] + (1 - 2 * rate) * U[j][i] + rate * U[j][i + 1] + rate * Q[i][j - 1]) / pivot;
      }
      V[N - 1][i] = 1;
      for (long j = N - 2; j >= 1; --j) V[j][i] = P[i][j] * V[j + 1][i] + Q[i][j];
    }
    PARALLEL() FOR(i, 1, N - 1) {
      U[i][0] = 1;
      P[i][0] = 0;
      Q[i][0] = U[i][0];
      FOR(j, 1, N - 1) {
        double pivot = 1 + 2 * rate - rate * P[i][j - 1];
        P[i][j] = rate / pivot;
        Q[i][j] = (rate * V[i - 1][j] + (1 - 2 * rate) * V[i][j] + rate * V[i + 1][j] + rate * Q[i][j - 1]) / pivot;
      }
      U[i][N - 1] = 1;
      for (long j = N - 2; j >= 1; --j) U[i][j] = P[i][j] * U[i][j + 1] + Q[i][j];
    }
  }
}

#elif defined(KERNEL_deriche)
void kernel(float gain, float pole, float In[restrict M][N], float Out[restrict M][N], float F[restrict M][N],
            float G[restrict M][N]) {
  PARALLEL() FOR(i, 0, M) {
    float x1 = 0, y1 = 0, y2 = 0;
    FOR(j, 0, N) {
      F[i][j] = gain * In[i][j] + gain * pole * x1 + 2 * pole * y1 - pole * pole * y2;
      x1 = In[i][j], y2 = y1, y1 = F[i][j];
    }
  }
  PARALLEL() FOR(i, 0, M) {
    float x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (long j = N - 1; j >= 0; --j) {
      G[i][j] = gain * x1 - gain * pole * x2 + 2 * pole * y1 - pole * pole * y2;
      x2 = x1, x1 = In[i][j], y2 = y1, y1 = G[i][j];
    }
  }
  PARALLEL() FOR(i, 0, M) FOR(j, 0, N) Out[i][j] = F[i][j] + G[i][j];
  PARALLEL() FOR(j, 0, N) {
    float x1 = 0, y1 = 0, y2 = 0;
    FOR(i, 0, M) {
      F[i][j] = gain * Out[i][j] + gain * pole * x1 + 2 * pole * y1 - pole * pole * y2;
      x1 = Out[i][j], y2 = y1, y1 = F[i][j];
    }
  }
  PARALLEL() FOR(j, 0, N) {
    float x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (long i = M - 1; i >= 0; --i) {
      G[i][j] = gain * x1 - gain * pole * x2 + 2 * pole * y1 - pole * pole * y2;
      x2 = x1, x1 = Out[i][j], y2 = y1, y1 = G[i][j];
    }
  }
  PARALLEL() FOR(i, 0, M) FOR(j, 0, N) Out[i][j] = F[i][j] + G[i][j];
}

#elif defined(KERNEL_floyd_warshall)
// Turn k leaves row k and column k as they are, if no distance is negative. So its rows are independent.
void kernel(int D[restrict N][N]) {
  FOR(k, 0, N) {
    PARALLEL() FOR(i, 0, N) FOR(j, 0, N) D[i][j] = least(D[i][j], D[i][k] + D[k][j]);
  }
}

#elif defined(KERNEL_nussinov)
void kernel(int Bases[restrict N], int T[restrict N][N]) {
  for (long i = N - 1; i >= 0; --i) FOR(j, i + 1, N) {
    T[i][j] = greatest(T[i][j], T[i][j - 1]);
    T[i][j] = greatest(T[i][j], T[i + 1][j]);
    if (i < j - 1) T[i][j] = greatest(T[i][j], T[i + 1][j - 1] + (Bases[i] + Bases[j] == 3));
    FOR(k, i + 1, j) T[i][j] = greatest(T[i][j], T[i][k] + T[k + 1][j]);
  }
}

#else
#error "define KERNEL_name and the kernel's sizes"
#endif
// clang-format on
