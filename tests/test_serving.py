"""The batcher and the result cache. Delays are so long that only a full batch, or a full queue, ends them."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fleet_models import TOKENS, tagger
from lossy_models import model_of, noise
from report_models import decoder, perceptron

import nnc

FOREVER = 600


def loaded(model, **options):
    return nnc.InferenceSession(model, threads=2, **options)


@pytest.fixture(scope="module")
def model():
    return loaded(tagger())


def tokens(rows, length, seed):
    return {"ids": np.random.default_rng(seed).integers(0, TOKENS, (rows, length))}


def all_at_once(server, feeds):
    """Each feed's outputs, or its error."""
    with ThreadPoolExecutor(len(feeds)) as pool:
        futures = [pool.submit(server.run, None, feed) for feed in feeds]
    return [future.exception() or future.result() for future in futures]


def assert_as_alone(model, feeds, answers):
    for feed, answer in zip(feeds, answers, strict=True):
        for output, expected in zip(answer, model.run(None, feed), strict=True):
            np.testing.assert_allclose(output, expected, atol=1e-5, strict=True)


def test_each_caller_gets_its_own_rows_of_one_run(model):
    feeds = [tokens(rows, 5, rows) for rows in (1, 2, 3, 4)]
    batcher = nnc.Batcher(model, max_batch=10, max_delay=FOREVER)
    for _ in range(4):  # the first are checked against a run alone
        assert_as_alone(model, feeds, all_at_once(batcher, feeds))
    assert batcher.counts() == {"requests": 16, "batches": 4, "refused": 0, "waiting": 0, "rows_interact": 0}


def test_a_lone_request_goes_after_the_delay_and_a_large_one_at_once(model):
    assert_as_alone(model, [tokens(1, 3, 0)], [nnc.Batcher(model, max_delay=0.01).run(None, tokens(1, 3, 0))])
    assert_as_alone(model, [tokens(9, 3, 0)], [nnc.Batcher(model, 4, FOREVER).run(["tags"], tokens(9, 3, 0))])


def test_any_mix_of_shapes_is_served():
    bounded = loaded(tagger(), dim={"batch": (0, 5)})
    feeds = [tokens(seed % 4, seed % 3, seed) for seed in range(40)]
    assert_as_alone(bounded, feeds, all_at_once(nnc.Batcher(bounded, max_delay=0.01), feeds))


def test_a_bad_request_fails_alone(model):
    feeds = [tokens(1, 4, seed) for seed in range(4)]
    feeds[2]["ids"][0, 1] = 777
    answers = all_at_once(nnc.Batcher(model, max_batch=4, max_delay=FOREVER), feeds)
    assert isinstance(answers[2], nnc.Error) and "777" in str(answers[2])
    assert_as_alone(model, feeds[:2] + feeds[3:], answers[:2] + answers[3:])
    with pytest.raises(nnc.Error, match="has rank 1"):
        nnc.Batcher(model, max_delay=0).run(None, {"ids": np.arange(3)})


def test_inputs_without_rows_must_be_equal_to_share_a_run():
    scaled = loaded(model_of("(float[n, 4] x, float[4] scale) => (float[n, 4] y) { y = Mul(x, scale) }"))
    feeds = [{"x": noise(1, 4, seed=seed), "scale": noise(4, seed=seed % 2)} for seed in range(6)]
    assert_as_alone(scaled, feeds, all_at_once(nnc.Batcher(scaled, max_delay=0.05), feeds))


@pytest.mark.parametrize(
    "mixing", ["y = Softmax<axis = 0>(x)", "m = ReduceMean(x, zero) y = Sub(x, m)", "y = CumSum(x, first)"]
)
def test_a_model_that_mixes_its_rows_is_found_out(mixing):
    mixer = loaded(
        model_of(
            f"(float[n, 4] x) => (float[n, 4] y) <int64[1] zero = {{0}}, int64 first = {{0}}> {{ {mixing} }}"
        )
    )
    batcher = nnc.Batcher(mixer, max_batch=3, max_delay=FOREVER)
    for feeds in [{"x": np.zeros((1, 4), "f")}] * 3, [{"x": noise(1, 4, seed=seed)} for seed in range(3)]:
        assert_as_alone(mixer, feeds, all_at_once(batcher, feeds))
    assert batcher.counts()["rows_interact"]


def test_a_full_queue_refuses():
    text = """(float[n, 256] x, int64 turns) => (float[n, 256] y) {
        y = Loop(turns, "", x) <
            body = step (int64 i, bool go, float[n, 256] h) => (bool on, float[n, 256] next) {
            product = MatMul(h, w)  next = Tanh(product)  on = Identity(go)
        }>
    }"""
    batcher = nnc.Batcher(loaded(model_of(text, w=noise(256, 256))), max_batch=1, max_queue=1)
    for turns in (10**power for power in range(3, 8)):  # until a run outlasts the arrival of two more
        answers = all_at_once(batcher, [{"x": noise(1, 256), "turns": np.array(turns)}] * 3)
        if refused := [answer for answer in answers if isinstance(answer, Exception)]:
            break
    assert 0 < len(refused) == batcher.counts()["refused"] < 3
    assert all(isinstance(error, nnc.Busy) and isinstance(error, nnc.Error) for error in refused)


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (lambda: perceptron(batch=1), {}, "no dynamic first axis"),
        (decoder, {"state": {"past_*": "present_*"}}, "has state"),
        (
            lambda: model_of("(float[n, 4] x) => (float[] y) { y = Transpose(x) }"),
            {},
            "output 'y' does not start",
        ),
    ],
)
def test_a_model_without_rows_is_refused(make, options, words):
    with pytest.raises(nnc.Error, match=words):
        nnc.Batcher(loaded(make(), **options))


@pytest.mark.parametrize(
    "options",
    [{"max_batch": 0}, {"max_delay": -1}, {"max_queue": 1.5}, {"cache": "yes"}, {"max_delay": 1e30}],
)
def test_bad_options_are_refused(model, options):
    with pytest.raises(nnc.Error):
        nnc.Batcher(model, **options)


def test_a_forked_child_goes_on_serving(model):
    batcher, feed = nnc.Batcher(model, cache=nnc.ResultCache(model)), tokens(16, 40, 1)
    batcher.run(None, tokens(16, 40, 0))
    if not (child := os.fork()):
        os._exit(not np.allclose(batcher.run(None, feed), model.run(None, feed)))
    assert os.waitpid(child, 0)[1] == 0


def test_a_result_is_found_by_its_inputs_and_their_shape(model):
    cache, feed = nnc.ResultCache(model), tokens(2, 3, 0)
    feeds = [
        feed,
        feed,
        {"ids": feed["ids"].reshape(3, 2)},
        tokens(2, 3, 1),
        tokens(0, 3, 0),
        tokens(0, 3, 0),
    ]
    answers = [cache.run(None, each) for each in feeds]
    assert_as_alone(model, feeds, answers)
    answers[1][0][:] = 0  # which is the caller's own
    assert_as_alone(model, [feed], [cache.run(None, feed)])
    assert [cache.counts()[key] for key in ("hits", "misses", "entries")] == [3, 4, 4]


def test_the_result_used_longest_ago_makes_room(model):
    def is_hit(seed):
        before = cache.counts()["hits"]
        cache.run(None, tokens(1, 10, seed))
        return cache.counts()["hits"] > before

    cache = nnc.ResultCache(model, max_bytes=3500)
    assert [is_hit(seed) for seed in (0, 1, 0, 2, 0, 1)] == [False, False, True, False, True, False]
    cache.run(None, tokens(9, 10, 0))
    assert cache.counts()["entries"] == 2 and cache.counts()["bytes"] <= 3500


def test_many_results_are_all_kept(model):
    cache = nnc.ResultCache(model)
    for _ in range(2):
        for seed in range(500):
            cache.run(None, tokens(1, 8, seed))
    assert cache.counts()["hits"] == 500


def test_results_on_disk_outlast_their_cache_but_not_their_model_or_damage(model, tmp_path):
    def hits(model):
        cache = nnc.ResultCache(model, folder=tmp_path / "a/b")
        assert_as_alone(model, [tokens(2, 3, 0)], [cache.run(None, tokens(2, 3, 0))])
        return cache.counts()["hits"]

    assert [hits(model), hits(loaded(tagger()))] == [0, 1]
    (file,) = (tmp_path / "a/b").iterdir()
    whole = file.read_bytes()
    for damaged in b"", whole[:-8], whole[:-1] + bytes([whole[-1] ^ 1]):
        file.write_bytes(damaged)
        assert [hits(model), hits(model)] == [0, 1]
    assert hits(loaded(tagger(), quantize="fp16")) == 0


def test_the_folder_is_bounded_and_other_files_stay(model, tmp_path):
    (tmp_path / "notes.txt").write_bytes(bytes(100_000))
    cache = nnc.ResultCache(model, max_bytes=1, folder=tmp_path, max_disk_bytes=50_000)
    for seed in range(40):
        cache.run(None, tokens(1, 10, seed))
        assert 0 < sum(file.stat().st_size for file in tmp_path.glob("*.result")) <= 50_000
    assert len(list(tmp_path.glob("*.result"))) <= 50_000 // 4096 and (tmp_path / "notes.txt").exists()
    with pytest.raises(nnc.Error, match="cannot keep results"):
        nnc.ResultCache(model, folder=tmp_path / "notes.txt")


def test_a_model_that_is_random_or_has_state_is_never_cached():
    with pytest.raises(nnc.Error, match="is random"):
        nnc.ResultCache(loaded(model_of("(float[4] x) => (float[4] y) { y = RandomNormalLike(x) }")))
    with pytest.raises(nnc.Error, match="has state"):
        nnc.ResultCache(loaded(decoder(), state={"past_*": "present_*"}))


def test_a_batcher_asks_its_cache_first(model):
    cache = nnc.ResultCache(model)
    batcher, feeds = nnc.Batcher(model, 2, FOREVER, cache=cache), [tokens(1, 4, 0), tokens(1, 4, 1)]
    all_at_once(batcher, feeds)
    assert_as_alone(model, feeds[:1], [batcher.run(None, feeds[0])])
    assert (batcher.counts()["requests"], cache.counts()["hits"]) == (2, 1)
    with pytest.raises(nnc.Error, match="another model"):
        nnc.Batcher(loaded(tagger()), cache=cache)
