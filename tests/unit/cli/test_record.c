/* What -O3 concludes from given times. */
#include "cli/tuning/record.h"
#include "tests/unit/unit.h"

TEST(a_trial_is_the_median_and_the_lower_quartile)
{
    static const double ratios[] = {9, 1.2, 0.1, 1.1, 1.3, 1.15, 1.25, 1.05, 1.4};
    Trial trial = trial_from(ratios, LENGTH(ratios));
    CU_ASSERT_EQUAL(trial.speedup, 1.2);
    CU_ASSERT_EQUAL(trial.assured, 1.1);
}

TEST(the_worst_trial_still_counts_as_one)
{
    CU_ASSERT(trial_from((double[]){1e-9}, 1).assured > 0);
}

static int best_of(Trial first, Trial second)
{
    Trial trials[MAX_CANDIDATES] = {[1] = first, [2] = second};
    return best_candidate(trials);
}

TEST(a_candidate_needs_a_lead_that_is_large_and_steady)
{
    Trial untried = {0}, slower = {0.8, 0.7}, slight = {1.02, 1.01}, erratic = {1.5, 0.99};
    Trial good = {1.1, 1.08}, better = {1.2, 1.02};
    CU_ASSERT_EQUAL(best_of(untried, untried), 0);
    CU_ASSERT_EQUAL(best_of(slower, slight), 0);
    CU_ASSERT_EQUAL(best_of(erratic, untried), 0);
    CU_ASSERT_EQUAL(best_of(erratic, good), 2);
    CU_ASSERT_EQUAL(best_of(good, better), 2);
    CU_ASSERT_EQUAL(best_of(better, good), 1);
    CU_ASSERT_EQUAL(best_of(good, good), 1);
}

TEST(noise_alone_seldom_wins)
{
    uint64_t seed = 1;
    int lucky = 0, deserved = 0;
    for (int race = 0; race < 1000; race++) {
        double equal[21] = {0}, faster[LENGTH(equal)] = {0};
        for (int round = 0; round < LENGTH(equal); round++) {
            equal[round] =
                (double)random_between(&seed, 900, 1100) / (double)random_between(&seed, 900, 1100);
            faster[round] = 1.15 * equal[round];
        }
        lucky += best_of(trial_from(equal, LENGTH(equal)), (Trial){0});
        deserved += best_of(trial_from(faster, LENGTH(faster)), (Trial){0});
    }
    CU_ASSERT(lucky < 25 && deserved > 975);
}

TEST(the_key_covers_the_work_the_processor_and_the_threads)
{
    uint64_t key = record_new(1, "a", (Conditions){"one", 2}).key;
    CU_ASSERT(key == record_new(1, "b", (Conditions){"one", 2}).key);
    CU_ASSERT(key != record_new(2, "a", (Conditions){"one", 2}).key);
    CU_ASSERT(key != record_new(1, "a", (Conditions){"other", 2}).key);
    CU_ASSERT(key != record_new(1, "a", (Conditions){"one", 3}).key);
}
