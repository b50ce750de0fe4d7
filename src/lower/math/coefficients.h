// Written by scripts/fit_polynomials.py: change that, not this.
//
// Each polynomial P is a Remez fit for the least relative error of the whole formula above it, over the stated range of
// P's argument. Coefficients run from the lowest power up. The stated error leaves out the rounding of the evaluation.
#pragma once

#include <array>

namespace tw::math {

/// The long polynomial for erf is expanded about this square, or its terms would cancel too much at the far end.
inline constexpr double kErfCentreF64 = 3;
/// Where its fit ends.
inline constexpr double kErfLimitF64 = 5.9375;

/// 2 exp(r / 2) = 2 + r P(r), on [-0.6934, 0.6934], within 2^-28.3.
inline constexpr std::array kExpRootF32 = {0x1p+0,        0x1.fffffcp-3,  0x1.555492p-5,
                                           0x1.5558aep-8, 0x1.123988p-11, 0x1.6a4f9p-15};

/// 2 exp(r / 2) = 2 + r P(r), on [-0.6934, 0.6934], within 2^-57.9.
inline constexpr std::array kExpRootF64 = {0x1p+0,
                                           0x1.000000000000ap-2,
                                           0x1.555555555550bp-5,
                                           0x1.555555555078dp-8,
                                           0x1.1111111124ac8p-11,
                                           0x1.6c16c1843f8ap-15,
                                           0x1.a01a01370020fp-19,
                                           0x1.a01999f60cap-23,
                                           0x1.71df0ec115bb9p-27,
                                           0x1.28ad77f88f637p-31,
                                           0x1.ad9cf8ad5185ap-36};

/// exp(r) = 1 + r P(r), on [-0.3467, 0.3467], within 2^-23.4.
inline constexpr std::array kExpF32 = {0x1.fffff6p-1, 0x1.fffdc6p-2, 0x1.555a7ap-3, 0x1.573a36p-5, 0x1.0fa35ap-7};

/// exp(r) = 1 + r P(r), on [-0.3467, 0.3467], within 2^-57.9.
inline constexpr std::array kExpF64 = {0x1p+0,
                                       0x1.000000000000ap-1,
                                       0x1.555555555550bp-3,
                                       0x1.555555555078dp-5,
                                       0x1.1111111124ac8p-7,
                                       0x1.6c16c1843f8ap-10,
                                       0x1.a01a01370020fp-13,
                                       0x1.a01999f60cap-16,
                                       0x1.71df0ec115bb9p-19,
                                       0x1.28ad77f88f637p-22,
                                       0x1.ad9cf8ad5185ap-26};

/// exp(r) = 1 + r P(r), on [-0.3467, 0.3467], within 2^-34.3.
inline constexpr std::array kExpForPowF32 = {0x1.00000000e60bp+0,  0x1.0000004265e52p-1, 0x1.5555534ff18dfp-3,
                                             0x1.555481753c8ebp-5, 0x1.11130b8327bap-7,  0x1.6d95993b3ffebp-10,
                                             0x1.9e8ecb6eea9cdp-13};

/// expm1(r) = r + r^2 P(r), on [-0.3467, 0.3467], within 2^-26.1.
inline constexpr std::array kExpm1F32 = {0x1.fffffep-2, 0x1.5554b4p-3, 0x1.5556f2p-5, 0x1.122548p-7, 0x1.6b9cbcp-10};

/// expm1(r) = r + r^2 P(r), on [-0.3467, 0.3467], within 2^-61.6.
inline constexpr std::array kExpm1F64 = {0x1p-1,
                                         0x1.5555555555559p-3,
                                         0x1.5555555555558p-5,
                                         0x1.111111110f6fbp-7,
                                         0x1.6c16c16c16e48p-10,
                                         0x1.a01a01afa53c2p-13,
                                         0x1.a01a019c9ebd1p-16,
                                         0x1.71ddf91e11c5ep-19,
                                         0x1.27e4fbecc850cp-22,
                                         0x1.af5d39f559995p-26,
                                         0x1.1f3486aa47aa9p-29};

/// tanh(r) = r + r^3 P(r^2), on [0, 0.03005], within 2^-24.1.
inline constexpr std::array kTanhF32 = {-0x1.554fecp-2, 0x1.0c8094p-3};

/// tanh(r) = r + r^3 P(r^2), on [0, 0.03005], within 2^-57.8.
inline constexpr std::array kTanhF64 = {-0x1.55555555554bcp-2, 0x1.11111110e0962p-3,  -0x1.ba1ba116b2f8ap-5,
                                        0x1.664ec9c8c1e65p-6,  -0x1.223c6f493aa5cp-7, 0x1.c382cb8de0d53p-9};

/// erf(x) = w - 4 w^3 / 27 with w = x + x P(x^2), on [0, 15.02], within 2^-24.6.
inline constexpr std::array kErfF32 = {0x1.06eba2p-3,   -0x1.4e668cp-3, 0x1.4ed494p-6,  -0x1.f90f24p-10, 0x1.221b1p-13,
                                       -0x1.fb491ep-18, 0x1.44621ap-22, -0x1.0e431p-27, 0x1.b0c51ep-34};

/// erf(x) = w - 4 w^3 / 27 with w = x + x P(x^2 - 3), on [-3, 32.25], within 2^-55.0.
inline constexpr std::array kErfF64 = {
    -0x1.c287ad5a70339p-3,   -0x1.4953414dcb1d2p-4,  0x1.2225f7df41f4bp-7,    -0x1.a600c07a6b521p-11,
    0x1.ed9249cda4a2dp-15,   -0x1.ce18fc3f8cb9ap-19, 0x1.5a3c9dfaa8796p-23,   -0x1.abc39088e200ep-28,
    0x1.fa7857eb5233bp-33,   -0x1.71b9ec566ec11p-37, 0x1.1fe1f0ea0f00cp-41,   -0x1.e618908d510a3p-47,
    -0x1.4996d0fbdb22cp-51,  0x1.27ecb4ef5450fp-54,  0x1.dc3cf1fc8929p-65,    -0x1.9a6f5c804788fp-62,
    0x1.7d8cb354a1005p-66,   0x1.218cc61687a6cp-70,  -0x1.3492faa808312p-72,  0x1.ceb9eb3e9268dp-76,
    -0x1.ca9f3623da8edp-80,  0x1.50f590ee3ad3p-84,   -0x1.7d304d8eede0bp-89,  0x1.4f8219de56d99p-94,
    -0x1.c9619d4885561p-100, 0x1.da7fe2cea3f57p-106, -0x1.6a606b392dc2ap-112, 0x1.802f175b8d515p-119,
    -0x1.f8d52b11f3fbbp-127, 0x1.35693665853dp-135};

/// log(1 + f) = f + f^2 P(f), its error relative to the next power of 2, on [-0.2929, 0.4143], within 2^-22.8.
inline constexpr std::array kLogF32 = {-0x1.000056p-1, 0x1.5558ccp-2, -0x1.ff775ep-3, 0x1.97caa8p-3,
                                       -0x1.60abp-3,   0x1.4a5e4ap-3, -0x1.9cfe3ap-4};

/// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), on [0, 0.02945], within 2^-30.2.
inline constexpr std::array kLogRatioF32 = {0x1.55557ap-1, 0x1.995ed6p-2, 0x1.31e096p-2};

/// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), on [0, 0.02945], within 2^-59.5.
inline constexpr std::array kLogRatioF64 = {0x1.5555555555592p-1, 0x1.999999997ff1ep-2, 0x1.24924941e178cp-2,
                                            0x1.c71c5213a5f21p-3, 0x1.74663d32ceaeap-3, 0x1.39a1de1e8b302p-3,
                                            0x1.2f044b6071824p-3};

/// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), on [0, 0.02945], within 2^-37.6.
inline constexpr std::array kLogRatioForPowF32 = {0x1.555554fdc7192p-1, 0x1.999a7a501952cp-2, 0x1.2438e2e8260eap-2,
                                                  0x1.e2f51e859615ep-3};

/// log((1 + s) / (1 - s)) = 2 s + 2 s^3 / 3 + s^5 P(s^2), on [0, 0.02945], within 2^-66.3.
inline constexpr std::array kLogRatioForPowF64 = {0x1.9999999999b3p-2, 0x1.2492492457d37p-2, 0x1.c71c722d6dbaep-3,
                                                  0x1.745ce9df82fp-3,  0x1.3b1eecf60361p-3,  0x1.0f7fcf4c7b7cdp-3,
                                                  0x1.0e43cb2e001f5p-3};

/// sin(r) = r + r^3 P(r^2), on [0, 0.64], within 2^-27.7.
inline constexpr std::array kSinF32 = {-0x1.555544p-3, 0x1.1106aep-7, -0x1.990f92p-13};

/// sin(r) = r + r^3 P(r^2), on [0, 0.64], within 2^-57.5.
inline constexpr std::array kSinF64 = {-0x1.5555555555545p-3, 0x1.111111110f26dp-7,  -0x1.a01a019b4e192p-13,
                                       0x1.71de34ccf0ea9p-19, -0x1.ae5ddfc73071p-26, 0x1.5d6bddcee5d35p-33};

/// cos(r) = 1 + r^2 P(r^2), on [0, 0.64], within 2^-32.6.
inline constexpr std::array kCosF32 = {-0x1p-1, 0x1.555548p-5, -0x1.6c0af4p-10, 0x1.99911cp-16};

/// cos(r) = 1 + r^2 P(r^2), on [0, 0.64], within 2^-63.5.
inline constexpr std::array kCosF64 = {-0x1p-1,
                                       0x1.5555555555548p-5,
                                       -0x1.6c16c16c149a5p-10,
                                       0x1.a01a019bef041p-16,
                                       -0x1.27e4f77e2c3b6p-22,
                                       0x1.1ee98d7c28afep-29,
                                       -0x1.8f7e01afd926fp-37};

/// atan(r) = r + r^3 P(r^2), on [0, 1], within 2^-25.8.
inline constexpr std::array kAtanF32 = {-0x1.5554dcp-2, 0x1.9978ecp-3, -0x1.230a96p-3, 0x1.b4dee4p-4,
                                        -0x1.3551bep-4, 0x1.61f228p-5, -0x1.0c1e04p-6, 0x1.7eb716p-9};

/// atan(r) = r + r^3 P(r^2), on [0, 1], within 2^-57.6.
inline constexpr std::array kAtanF64 = {
    -0x1.5555555555526p-2, 0x1.99999999955b4p-3,  -0x1.249249237f591p-3, 0x1.c71c717fcff6fp-4,   -0x1.745d11ae7fb75p-4,
    0x1.3b13669ab2cc1p-4,  -0x1.110e512b4f1b8p-4, 0x1.e1bba69c5eaabp-5,  -0x1.ae5e73829ff57p-5,  0x1.82dad9d92e0d4p-5,
    -0x1.59a40414ef95ep-5, 0x1.2c2e64df76169p-5,  -0x1.e9fa21266edd4p-6, 0x1.683cda5beaa79p-6,   -0x1.c78fe07570333p-7,
    0x1.d7b93244c9fbap-8,  -0x1.7a3996009ecedp-9, 0x1.b3fab0c57e1d9p-11, -0x1.3f3625f9ecfbep-13, 0x1.bbed49748a19cp-17};

// NOLINTBEGIN(modernize-use-std-numbers): a first piece is near its constant, but must not equal it
/// log(2) as a sum of positive pieces of 16 + 24 bits.
inline constexpr std::array kLn2F32 = {0x1.62e4p-1, 0x1.7f7d1cp-20};

/// log(2) as a sum of positive pieces of 42 + 53 bits.
inline constexpr std::array kLn2F64 = {0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45};

/// pi / 2 as a sum of positive pieces of 24 + 24 + 24 bits.
inline constexpr std::array kHalfPiF32 = {0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48};

/// pi / 2 as a sum of positive pieces of 53 + 53 + 53 bits.
inline constexpr std::array kHalfPiF64 = {0x1.921fb54442d18p+0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107};

/// pi / 2 as a sum of positive pieces of 38 + 38 + 53 bits.
inline constexpr std::array kHalfPiShortF64 = {0x1.921fb5444p+0, 0x1.68c234c4cp-39, 0x1.98a2e03707344p-77};

/// 2 / 3 as a sum of positive pieces of 53 + 53 bits.
inline constexpr std::array kTwoThirdsF64 = {0x1.5555555555555p-1, 0x1.5555555555555p-55};

// NOLINTEND(modernize-use-std-numbers)

}  // namespace tw::math
