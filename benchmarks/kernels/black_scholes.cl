/* The Black-Scholes prices of European calls and puts, with a polynomial for the normal distribution. */
#include "portable.h"

static float normal_cdf(float d) {
  float k = 1 / (1 + 0.2316419f * fabs(d));
  float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  float tail = 0.39894228f * exp(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

KERNEL black_scholes(__global float2 *prices, __global const float *spots, __global const float *strikes,
                     __global const float *years, float rate, float volatility) {
  size_t i = get_global_id(0);
  float spot = spots[i], strike = strikes[i], t = years[i], spread = volatility * sqrt(t);
  float d1 = (log(spot / strike) + (rate + 0.5f * volatility * volatility) * t) / spread;
  float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread), discounted = strike * exp(-rate * t);
  prices[i] = (float2)(spot * n1 - discounted * n2, discounted * (1 - n2) - spot * (1 - n1));
}
