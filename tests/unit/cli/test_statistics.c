/* What is concluded from given times. */
#include <math.h>

#include "cli/measure/statistics.h"
#include "tests/unit/unit.h"

static Samples falling(int count)
{
    Samples samples = {0};
    for (int i = count; i > 0; i--)
        PUSH(samples, i);
    return samples;
}

/* The ranks and the confidence are those of the binomial distribution. */
TEST(the_interval_of_a_median_is_the_narrowest_that_has_95_percent)
{
    Estimate six = estimate_median(falling(ENOUGH_SAMPLES)), twenty = estimate_median(falling(20));
    CU_ASSERT(six.value == 3.5 && six.low == 1 && six.high == 6);
    CU_ASSERT_DOUBLE_EQUAL(six.confidence, 1 - 2.0 / 64, 1e-9);
    CU_ASSERT(twenty.value == 10.5 && twenty.low == 6 && twenty.high == 15);
    CU_ASSERT_DOUBLE_EQUAL(twenty.confidence, 0.958611, 1e-6);
}

TEST(few_samples_admit_to_less_confidence)
{
    CU_ASSERT_DOUBLE_EQUAL(estimate_median(falling(3)).confidence, 0.75, 1e-9);
    CU_ASSERT_DOUBLE_EQUAL(estimate_median(falling(1)).confidence, 0, 1e-9);
}

TEST(noise_is_drift_and_not_outliers)
{
    Samples spiky = {0}, drifting = {0};
    for (int i = 0; i < 1000; i++) {
        PUSH(spiky, i % 10 ? 1 : 50);
        PUSH(drifting, i < 500 ? 1 : 1.5);
    }
    CU_ASSERT(median_noise(spiky) <= 0.02);
    CU_ASSERT(median_noise(drifting) >= 0.15);
}
